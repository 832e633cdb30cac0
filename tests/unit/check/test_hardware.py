import pytest

from cubake.check import hardware
from cubake.compat import detect as gpus
from cubake.errors import CubakeError
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.spec.workspace import Target, load_workspace
from helpers import ROOT, write

BARE = BuildSandbox(None, ROOT, ROOT, 0)


@pytest.fixture(autouse=True)
def two_amd_gpus(tmp_path, monkeypatch):
    files = {
        "1/properties": "gfx_target_version 90010\nunique_id 10\n",
        "2/properties": "gfx_target_version 90402\nunique_id 255\n",
    }
    monkeypatch.setattr(gpus, "TOPOLOGY", write(tmp_path / "nodes", files))


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"HIP_VISIBLE_DEVICES": "0,1"},
        {"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "0"},
        {"ROCR_VISIBLE_DEVICES": "GPU-00000000000000ff"},
    ],
)
def test_a_stage_gets_only_the_targets_amd_gpu(variables):
    sandbox = hardware.with_target_gpus("gfx942", BARE.with_variables(variables), None)
    assert sandbox.variables == {"ROCR_VISIBLE_DEVICES": "1"}


@pytest.mark.parametrize(
    "variables",
    [
        {"ROCR_VISIBLE_DEVICES": ""},
        {"HIP_VISIBLE_DEVICES": "-1,1"},
        {"CUDA_VISIBLE_DEVICES": "0"},
        {"GPU_DEVICE_ORDINAL": "0"},
        {"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1"},
    ],
)
def test_variables_that_hide_it_are_an_error(variables):
    with pytest.raises(CubakeError, match=f"(?s)no gfx942 GPU.*{next(iter(variables))}"):
        hardware.with_target_gpus("gfx942", BARE.with_variables(variables), None)


def test_a_listed_gpu_must_have_its_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "DEVICES", write(tmp_path / "dev", {"kfd": ""}))
    arguments = "mi300", Target(arch="gfx942"), load_workspace(ROOT).catalog.hardware
    with pytest.raises(CubakeError, match=r"renderD\* is missing"):
        hardware.find_target_gpu(*arguments)
    write(tmp_path / "dev", {"dri/renderD128": ""})
    assert hardware.find_target_gpu(*arguments)[0].arch == "gfx942"
