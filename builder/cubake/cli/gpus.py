"""Finds this machine's GPUs for the options that take the value `native`."""

from cubake.compat.detect import find_gpus
from cubake.compat.nvml import Devices
from cubake.errors import InputError, Location


def require_gpus(option: str) -> Devices:
    """Return this machine's GPUs. If it has none, raise an error that points at `option`."""
    devices = find_gpus()
    if not devices.gpus:
        problem = f"this machine has no GPU: {devices.problem or 'its driver lists none'}"
        raise InputError(problem, "name an architecture instead, such as sm_90", Location(option))
    return devices
