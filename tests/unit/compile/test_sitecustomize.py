import sys

import pytest

from helpers import ROOT, output, write

CPP_EXTENSION = """
import os
def _get_cuda_arch_flags(cflags=None):
    if cflags:
        return []
    if os.environ["TORCH_CUDA_ARCH_LIST"] not in ("8.0", "Ampere"):
        raise ValueError("Unknown CUDA arch")
    return ["-gencode=arch=compute_80,code=sm_80"]
"""
SETUP = """
import os
from torch.utils.cpp_extension import _get_cuda_arch_flags as flags
print(*(flag.partition(",code=")[2] for flag in flags()), *flags(["-arch"]))
print(os.environ["TORCH_CUDA_ARCH_LIST"])
"""


@pytest.mark.parametrize(
    ("listed", "codes"),
    [
        ("8.0;10.0f+PTX", "compute_100f sm_100f sm_80"),
        ("Ampere 8.8", "sm_80 sm_88"),
        ("native", ""),
    ],
)
def test_torch_builds_for_architectures_that_it_does_not_know(tmp_path, listed, codes):
    packages = {"torch/__init__.py": "", "torch/utils/__init__.py": ""}
    write(tmp_path, packages | {"torch/utils/cpp_extension.py": CPP_EXTENSION, "setup.py": SETUP})
    env = {
        "PYTHONPATH": str(ROOT / "builder/cubake/compile/wrapper"),
        "CUBAKE_CAPABILITY": "80",
        "TORCH_CUDA_ARCH_LIST": listed,
    }
    printed = output(sys.executable, "-B", tmp_path / "setup.py", env=env)
    assert printed.splitlines() == [codes, listed]
