from types import SimpleNamespace

import pytest

from cubake.check import hardware
from cubake.compat import detect as gpus
from cubake.errors import CubakeError
from cubake.spec.workspace import Target, load_workspace
from helpers import ROOT, write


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
    sandbox = SimpleNamespace(env=dict(variables))
    hardware.give_gpus("gfx942", sandbox, None)
    assert sandbox.env == {"ROCR_VISIBLE_DEVICES": "1"}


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
        hardware.give_gpus("gfx942", SimpleNamespace(env=variables), None)


def test_a_listed_gpu_must_have_its_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "DEVICES", write(tmp_path / "dev", {"kfd": ""}))
    arguments = "mi300", Target(arch="gfx942"), load_workspace(ROOT).catalog.hardware
    with pytest.raises(CubakeError, match=r"renderD\* is missing"):
        hardware.probe(*arguments)
    write(tmp_path / "dev", {"dri/renderD128": ""})
    assert hardware.probe(*arguments)[0].arch == "gfx942"
