"""Detects this machine's NVIDIA and AMD GPUs."""

from dataclasses import replace
from pathlib import Path

from cubake.compat import nvml
from cubake.compat.nvml import Devices, Gpu

TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
_AMDGPU = Path("/sys/module/amdgpu/version")
_VIDEO_MEMORY = (1, 2)  # the kernel's public and private frame buffer heaps


def find_gpus() -> Devices:
    nvidia, amd = nvml.find_gpus(), amd_gpus()
    if not amd:
        return nvidia
    version = _AMDGPU.read_text().strip() if _AMDGPU.exists() else "in the kernel"
    problem = nvidia.problem if nvidia.driver else None
    return replace(nvidia, gpus=(*nvidia.gpus, *amd), amd_driver=version, problem=problem)


def amd_gpus() -> list[Gpu]:
    """List the AMD GPUs from the kernel's files, so that ROCm need not be installed."""
    gpus = []
    for node in _amd_nodes():
        version = _properties(node)["gfx_target_version"]
        arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        banks = map(_properties, node.glob("mem_banks/*"))
        sizes = (b.get("size_in_bytes", 0) for b in banks if b.get("heap_type") in _VIDEO_MEMORY)
        gpus.append(Gpu(f"AMD {arch}", arch, sum(sizes) or None))
    return gpus


def amd_uuids() -> list[str]:
    """Return the name that ROCR_VISIBLE_DEVICES uses for each GPU of `amd_gpus`."""
    return [f"GPU-{_properties(node).get('unique_id', 0):016x}" for node in _amd_nodes()]


def _amd_nodes() -> list[Path]:
    nodes = sorted(TOPOLOGY.glob("[0-9]*"), key=lambda path: int(path.name))
    # A CPU's node has version 0, and a container may not read the nodes of GPUs it was not given.
    return [node for node in nodes if _properties(node).get("gfx_target_version")]


def _properties(folder: Path) -> dict[str, int]:
    try:
        lines = (folder / "properties").read_text().splitlines()
    except OSError:
        return {}
    pairs = (line.partition(" ") for line in lines)
    return {name: int(value) for name, _, value in pairs if value.strip().isdecimal()}
