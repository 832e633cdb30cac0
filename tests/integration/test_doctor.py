"""The real nvidia-ml-py, against a stand-in for the driver's library."""

import pytest

from binaries import compile_kernel, compile_library
from helpers import cubake, scripted, without_user_namespaces

NVML = r"""
#include <stdlib.h>
#include <string.h>
typedef struct { unsigned long long total, free, used; } Memory;
int nvmlInitWithFlags(unsigned flags) { return atoi(getenv("INIT_STATUS")); }
int nvmlShutdown(void) { return 0; }
const char* nvmlErrorString(int status) { return "failed"; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return !strcpy(text, "570.86.15"); }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 3; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned n, long* gpu) { *gpu = n + 1; return n == 2 ? 15 : 0; }
int nvmlDeviceGetName(long gpu, char* text) { return !strcpy(text, gpu == 1 ? "H100" : "L4"); }
int nvmlDeviceGetMemoryInfo(long gpu, Memory* m) { m->total = 80L << 30; return gpu == 1 ? 0 : 3; }
int nvmlDeviceGetCudaComputeCapability(long gpu, int* major, int* minor) {
  *major = gpu == 1 ? 9 : 8;
  *minor = gpu == 1 ? 0 : 9;
  return 0;
}
"""


@pytest.fixture
def driver(tmp_path):
    compile_library(tmp_path, "libnvidia-ml.so.1", NVML)
    return {"LD_LIBRARY_PATH": str(tmp_path), "INIT_STATUS": "0"}


def test_gpus_and_the_toolchains_that_their_driver_can_run(tmp_path, driver):
    report = cubake(tmp_path, "doctor", "--json", env=driver).json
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


def test_native_means_this_machines_gpus(tmp_path, driver):
    folder = scripted(tmp_path / "project", "")
    assert cubake(folder, "plan", "--json", "--arch", "native", env=driver).job["archs"] == [
        "89",
        "90",
    ]
    kernel = compile_kernel(tmp_path, "k.o", "-gencode=arch=compute_90,code=sm_90")
    (report,) = cubake(
        tmp_path, "inspect", kernel, "--gpu", "native", "--json", env=driver, expect=1
    ).json["files"]
    assert [finding["rule"] for finding in report["findings"]] == [
        "no-kernel-image",
        "driver-too-old",
    ]


def test_no_driver_and_no_sandbox_are_ordinary_answers(tmp_path, driver):
    unloaded = driver | {"INIT_STATUS": "9"}
    text = cubake(tmp_path, "doctor", env=unloaded, prefix=without_user_namespaces()).stderr
    assert "no NVIDIA driver" in text
    assert "user namespaces are forbidden" in text
    assert (
        "has no GPU"
        in cubake(
            scripted(tmp_path / "p", ""), "plan", "--arch", "native", env=unloaded, expect=2
        ).stderr
    )
