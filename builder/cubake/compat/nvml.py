"""Detects this machine's NVIDIA GPUs. All use of nvidia-ml-py is here."""

from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    """One GPU of this machine."""

    name: str
    arch: str
    """The architecture, such as `sm_90`."""
    memory: int | None
    """The memory in bytes, or None if it is shared with the CPU."""


@dataclass(frozen=True)
class Devices:
    """This machine's GPUs, and the versions of its NVIDIA and AMD drivers."""

    driver: str | None = None
    gpus: tuple[Gpu, ...] = ()
    problem: str | None = None
    """Why there is no driver, or a GPU is missing from the list."""
    amd_driver: str | None = None


def find_gpus() -> Devices:
    import pynvml

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return Devices(problem="no NVIDIA driver")
    except pynvml.NVMLError as error:
        return Devices(problem=f"the NVIDIA driver does not answer: {error}")
    driver, gpus, problem = None, [], None
    try:
        driver = pynvml.nvmlSystemGetDriverVersion()
        for number in range(pynvml.nvmlDeviceGetCount()):
            try:
                gpus.append(_describe(number))
            except pynvml.NVMLError as error:  # a lost GPU must not hide the others
                problem = f"GPU {number} does not answer: {error}"
    except pynvml.NVMLError as error:
        problem = f"the NVIDIA driver does not answer: {error}"
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()
    return Devices(driver, tuple(gpus), problem)


def _describe(number: int) -> Gpu:
    import pynvml

    handle = pynvml.nvmlDeviceGetHandleByIndex(number)
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):
        memory = None
    try:
        name = pynvml.nvmlDeviceGetName(handle)
    except UnicodeDecodeError:  # driver 555 under WSL answers with noise
        name = "NVIDIA GPU"
    return Gpu(name, f"sm_{major}{minor}", memory)
