"""Which GPUs and drivers a library's device code runs on."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from cubake.formats.elf import Elf
from cubake.formats.fatbin import DeviceCode
from cubake.spec.machines import Hardware

GpuSupport = Literal["native", "jit", "none"]
_WORST_FIRST: tuple[GpuSupport, ...] = ("none", "jit", "native")


def runs_on(code: str, gpu: str, hardware: Hardware) -> bool:
    if code.startswith("gfx") or gpu.startswith("gfx"):
        return any(fnmatchcase(gpu, pattern) for pattern in hardware.generic.get(code, [code]))
    kind, digits, variant = re.findall(r"([a-z]+)_(\d+)(.*)", code)[0]
    made_for, capability = int(digits), int(gpu.removeprefix("sm_"))
    if "a" in variant:
        return capability == made_for
    same_major = capability // 10 == made_for // 10
    return capability >= made_for and (same_major or (kind == "compute" and not variant))


def kernel_code(binaries: Iterable[Elf]) -> list[DeviceCode]:
    """Without empty cubins and PTX, unless there is nothing else."""
    codes = [code for elf in binaries for code in elf.device_code]
    return [code for code in codes if not code.empty] or codes


def kernel_archs(binaries: Iterable[Elf]) -> list[str]:
    return sorted({code.name for code in kernel_code(binaries)}, key=_order)


def usable(elf: Elf, gpu: str, hardware: Hardware) -> list[DeviceCode]:
    """What the driver would load: native code if any fits, or else PTX."""
    fitting = [code for code in kernel_code([elf]) if runs_on(code.name, gpu, hardware)]
    return [code for code in fitting if not code.isa] or fitting


def cover(elf: Elf, gpu: str, hardware: Hardware) -> GpuSupport:
    codes = usable(elf, gpu, hardware)
    return "none" if not codes else "jit" if codes[0].isa else "native"


def cover_by_gpu(binaries: Iterable[Elf], hardware: Hardware) -> dict[str, GpuSupport]:
    """A GPU is covered only as well as by the library that covers it worst."""
    with_code = [elf for elf in binaries if elf.device_code]
    return {
        name: min((cover(elf, gpu, hardware) for elf in with_code), key=_WORST_FIRST.index)
        for name, gpu in (hardware.gpus.items() if with_code else ())
    }


def driver_floor(elf: Elf, gpu: str | None, hardware: Hardware) -> tuple[int, str]:
    """The oldest NVIDIA driver that runs it, and why. With no `gpu`: its cubins."""
    codes = [code for code in elf.device_code if not code.name.startswith("gfx")]
    codes = usable(elf, gpu, hardware) if gpu else [code for code in codes if not code.isa] or codes
    majors = [
        int(m[1]) for name in elf.needed if (m := re.match(r"libcudart\S*\.so\.(\d\d)\b", name))
    ]
    floors = [
        (hardware.cubin_driver(major), f"it links CUDA {major}'s runtime") for major in majors
    ]
    for code in codes:
        if code.isa:
            floors.append(
                (
                    hardware.ptx_driver(code.isa),
                    f"its only code for this GPU is PTX {code.isa}, which the driver must compile",
                )
            )
        floors.append((hardware.cubin_driver(code.cuda), f"it was built with CUDA {code.cuda}"))
        floors += [(hardware.zstd_driver, "its fatbins are compressed with zstd")] * code.zstd
    return max(floors, key=lambda floor: floor[0], default=(0, ""))


def bytes_by_code(binaries: Iterable[Elf]) -> dict[str, int]:
    """Sorted as people list architectures."""
    sizes: dict[str, int] = {}
    for elf in binaries:
        for code, size in elf.device_code.items():
            sizes[code.name] = sizes.get(code.name, 0) + size
    return dict(sorted(sizes.items(), key=lambda item: _order(item[0])))


def _order(name: str) -> tuple[int, int, str]:
    number = re.sub(r"^\D+|[af]$", "", name) if name[0] != "g" else name
    return "scg".index(name[0]), len(number), name
