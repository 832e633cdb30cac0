"""The recipes that ship, with the real frameworks. Their own checks compare values."""

import pytest

from cubake.formats.elf import read_tree
from helpers import ROOT, build, cuobjdump, metadata, unzip

slow = pytest.mark.matrix


def built(tmp_path, *arguments):
    job = build(ROOT, "--locked", "-o", tmp_path, *arguments).job
    wheel = tmp_path / job["artifacts"][0]["path"]
    assert (job["checked"], job["findings"]) == (True, [])
    requires = [line.split(": ")[1] for line in metadata(wheel) if line.startswith("Requires-Dist")]
    return wheel, requires, unzip(wheel, tmp_path / "unpacked")


@pytest.mark.parametrize(
    ("framework", "name", "requires"),
    [
        (
            "torch2.14",
            "fusedops_torch-1.0.0+cu130.torch2.14-cp310-abi3",
            ["torch>=2.10", "nvidia-cuda-runtime<14,>=13.0"],
        ),
        ("jax0.10", "fusedops_jax-1.0.0+cu130.jax0.10-cp312-cp312", ["jax>=0.10", "jaxlib>=0.10"]),
        (
            "tensorflow2.22",
            "fusedops_tensorflow-1.0.0+cu128.tensorflow2.22-py3-none",
            ["tensorflow==2.22.*"],
        ),
        pytest.param(
            "torch2.10",
            "fusedops_torch-1.0.0+cu128.torch2.10-cp310-abi3",
            ["torch>=2.10", "nvidia-cuda-runtime-cu12<13,>=12.8"],
            marks=slow,
        ),
    ],
)
def test_fusedops(tmp_path, framework, name, requires):
    wheel, required, unpacked = built(
        tmp_path, "fusedops", "--framework", framework, "--python", "3.12"
    )
    assert wheel.name == f"{name}-manylinux_2_28_x86_64.whl"
    assert required == requires
    (library,) = read_tree(unpacked)
    assert cuobjdump(unpacked / library) == {"sm_80", "sm_90", "compute_90"}


@slow
def test_torchsort(tmp_path):
    _, required, unpacked = built(tmp_path, "torchsort")
    assert required[0] == "torch==2.14.*,>=1.7.1"
    assert len(read_tree(unpacked)) == 2
    assert cuobjdump(next(unpacked.glob("torchsort/isotonic_cuda*.so"))) == {"sm_80", "compute_80"}
