import pytest

from cubake.audit.coverage import runs_on
from cubake.spec.catalog import load_catalog

HARDWARE = load_catalog().hardware
GPUS = [
    "sm_75",
    "sm_80",
    "sm_89",
    "sm_90",
    "sm_100",
    "sm_103",
    "sm_120",
    "sm_121",
    "gfx942",
    "gfx1100",
]


@pytest.mark.parametrize(
    ("code", "gpus"),
    [
        ("sm_80", "sm_80 sm_89"),
        ("sm_86", "sm_89"),
        ("sm_100a", "sm_100"),
        ("sm_100f", "sm_100 sm_103"),
        ("compute_90a", "sm_90"),
        ("compute_120f", "sm_120 sm_121"),
        ("compute_100", "sm_100 sm_103 sm_120 sm_121"),
        ("gfx942", "gfx942"),
        ("gfx11-generic", "gfx1100"),
    ],
)
def test_where_code_runs(code, gpus):
    assert [gpu for gpu in GPUS if runs_on(code, gpu, HARDWARE)] == gpus.split()


@pytest.mark.parametrize(
    ("text", "arch"),
    [
        ("h100", "sm_90"),
        ("NVIDIA A100-SXM4", "sm_80"),
        ("NVIDIA H100 80GB HBM3", "sm_90"),
        ("A100-80GB", "sm_80"),
        ("NVIDIA GeForce RTX 4090", "sm_89"),
        ("AMD Instinct MI250X", "gfx90a"),
        ("A10G", "sm_86"),
        ("L40S", "sm_89"),
        ("rtx5090", "sm_120"),
        ("MI300X", "gfx942"),
        ("10.3", "sm_103"),
    ],
)
def test_gpus_by_name(text, arch):
    assert HARDWARE.find(text) == arch
