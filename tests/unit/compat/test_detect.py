import pynvml

from cubake.compat import detect as gpus
from cubake.compat import nvml
from cubake.compat.nvml import Gpu
from helpers import write


def test_amd_gpus_are_read_from_the_kernels_topology(tmp_path, monkeypatch):
    files = {
        "0/properties": "cpu_cores_count 64\ngfx_target_version 0\n",
        "0/mem_banks/0/properties": "heap_type 0\nsize_in_bytes 999\n",
        "2/properties": "simd_count 416\ngfx_target_version 90010\n",
        "2/mem_banks/0/properties": "heap_type 1\nsize_in_bytes 68702699520\n",
        "3/name": "another container's, whose properties cannot be read",
        "10/properties": "gfx_target_version 110000\n",
    }
    monkeypatch.setattr(gpus, "TOPOLOGY", write(tmp_path, files))
    assert gpus.amd_gpus() == [
        Gpu("AMD gfx90a", "gfx90a", 68702699520),
        Gpu("AMD gfx1100", "gfx1100", None),
    ]
    assert gpus.find_gpus().amd_driver


def test_a_garbled_name_and_a_failed_shutdown_hide_no_gpu(monkeypatch):
    def fail(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "555.85",
        "DeviceGetCount": lambda: 1,
        "DeviceGetHandleByIndex": lambda number: number,
        "DeviceGetCudaComputeCapability": lambda _: (8, 6),
        "DeviceGetMemoryInfo": fail,  # as under MIG, in a container
        "DeviceGetName": lambda _: b"\xf8".decode(),
        "Shutdown": fail,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    assert nvml.find_gpus() == nvml.Devices("555.85", (Gpu("NVIDIA GPU", "sm_86", None),))
