"""The real nvidia-ml-py, against a stand-in for the driver's library."""

from binaries import compile_kernel
from helpers import cubake, scripted, without_user_namespaces


def test_gpus_and_the_toolchains_that_their_driver_can_run(tmp_path, nvml):
    report = cubake(tmp_path, "doctor", "--json", env=nvml).json
    assert report["gpus"] == [
        {"name": "H100", "arch": "sm_90", "memory": 80 << 30},
        {"name": "L4", "arch": "sm_89", "memory": None},
    ]
    assert (report["driver"], report["sandbox"]) == ("570.86.15", True)
    assert report["gpu_problem"].startswith("GPU 2 does not answer")
    assert report["toolchains"] == [
        "cpu",
        "cuda11.8",
        "cuda12.4",
        "cuda12.6",
        "cuda12.8",
        "cuda12.9",
    ]


def test_native_means_this_machines_gpus(tmp_path, nvml):
    folder = scripted(tmp_path / "project", "")
    assert cubake(folder, "plan", "--json", "--arch", "native", env=nvml).job["archs"] == [
        "89",
        "90",
    ]
    kernel = compile_kernel(tmp_path, "k.o", "-gencode=arch=compute_90,code=sm_90")
    (report,) = cubake(
        tmp_path, "inspect", kernel, "--gpu", "native", "--json", env=nvml, expect=1
    ).json["files"]
    assert [finding["rule"] for finding in report["findings"]] == [
        "no-kernel-image",
        "driver-too-old",
    ]


def test_no_driver_and_no_sandbox_are_ordinary_answers(tmp_path, nvml):
    unloaded = nvml | {"INIT_STATUS": "9"}
    text = cubake(tmp_path, "doctor", env=unloaded, prefix=without_user_namespaces()).stderr
    assert "no NVIDIA driver" in text
    assert "user namespaces are forbidden" in text
    assert (
        "has no GPU"
        in cubake(
            scripted(tmp_path / "p", ""), "plan", "--arch", "native", env=unloaded, expect=2
        ).stderr
    )
