"""Whether this machine is a target's."""

from collections.abc import Iterable

from cubake import host
from cubake.errors import CubakeError
from cubake.gpus import find_gpus
from cubake.plan.verdicts import TargetResult
from cubake.spec.machines import Hardware
from cubake.spec.workspace import Target

_CHOOSERS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def probe(name: str, target: Target, hardware: Hardware) -> tuple[TargetResult, dict[str, str]]:
    """The start of the target's result, and the variables that show tests only its GPUs."""
    if not target.arch:
        return TargetResult(target=name), {}
    arch, devices = hardware.find(target.arch), find_gpus()
    amd = arch.startswith("gfx")
    vendors = [gpu for gpu in devices.gpus if gpu.arch.startswith("gfx") == amd]
    numbers = [number for number, gpu in enumerate(vendors) if gpu.arch == arch]
    if not numbers:
        found = _listed(f"{gpu.name} ({gpu.arch})" for gpu in devices.gpus)
        raise CubakeError(
            f"no such GPU: {name} is {arch}, and this machine has {found or 'none'}"
            + f" ({devices.problem})" * bool(devices.problem),
            "run it on that target's machine, or use --target cpu",
        )
    variables = {key: value for key in _CHOOSERS if (value := host.variable(key))}
    if not variables and len(numbers) < len(vendors):
        chooser = "ROCR_VISIBLE_DEVICES" if amd else "CUDA_VISIBLE_DEVICES"
        # That is the order in which NVML lists them.
        variables = {chooser: ",".join(map(str, numbers)), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    driver = devices.amd_driver if amd else devices.driver
    gpu = vendors[numbers[0]].name
    return TargetResult(target=name, gpu=gpu, arch=arch, driver=driver), variables


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
