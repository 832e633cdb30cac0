"""Implements `cubake doctor`: finds out what this machine can build and run."""

import shutil
from dataclasses import dataclass

from cubake import host
from cubake.cache.cache import Cache, open_cache
from cubake.cache.prune import usage
from cubake.compat.detect import find_gpus
from cubake.compat.nvml import Devices, Gpu
from cubake.envs.lock_file import LockMode
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.errors import CubakeError
from cubake.image.buildah import missing_prerequisites
from cubake.log import JobLog, Reporter
from cubake.sandbox.bubblewrap import FORBIDDEN, find_bubblewrap
from cubake.spec.catalog import Catalog, Toolchain
from cubake.spec.names import version_of
from cubake.spec.workspace import Workspace


@dataclass(frozen=True)
class Machine:
    """A `Machine` describes this machine. Its fields are the keys of `cubake doctor --json`."""

    platform: str
    cores: int
    memory: int
    sandbox: bool
    sandbox_problem: str | None
    images_lack: list[str]
    """What this user lacks to run an image's steps."""
    cache: str
    cache_size: int
    disk_free: int
    driver: str | None
    amd_driver: str | None
    gpus: tuple[Gpu, ...]
    gpu_problem: str | None
    toolchains: list[str]
    """The names of the toolchains whose artifacts can run on this machine."""


def examine(workspace: Workspace, reporter: Reporter) -> Machine:
    host.require_linux()
    cache, devices, catalog = open_cache(), find_gpus(), workspace.catalog
    problem, also_lacking = None, []
    try:
        if not _can_sandbox(workspace, cache, JobLog("doctor", reporter)):
            problem, also_lacking = FORBIDDEN, ["user namespaces"]
    except CubakeError as error:
        problem = f"bubblewrap could not be installed: {error}"
    return Machine(
        platform=host.machine(),
        cores=host.cores(),
        memory=host.memory(),
        sandbox=problem is None,
        sandbox_problem=problem,
        images_lack=missing_prerequisites() + also_lacking,
        cache=str(cache.root),
        cache_size=sum(usage(cache).values()),
        disk_free=shutil.disk_usage(cache.root).free,
        driver=devices.driver,
        amd_driver=devices.amd_driver,
        gpus=devices.gpus,
        gpu_problem=devices.problem,
        toolchains=[t.name for t in catalog.toolchains.values() if _runs(t, devices, catalog)],
    )


def _can_sandbox(workspace: Workspace, cache: Cache, log: JobLog) -> bool:
    """Install bubblewrap, and tell whether this machine lets it make a sandbox."""
    base = ToolchainLocks(workspace, cache, LockMode.ADD_MISSING).base(log)
    return find_bubblewrap(base, cache, log) is not None


def _runs(toolchain: Toolchain, devices: Devices, catalog: Catalog) -> bool:
    if not toolchain.is_gpu:
        return True
    branch = version_of(devices.driver or "").major
    knows_a_gpu = any(
        gpu.arch.removeprefix("sm_") in toolchain.config.archs for gpu in devices.gpus
    )
    if toolchain.is_rocm:
        return knows_a_gpu
    return knows_a_gpu and branch >= catalog.hardware.cubin_driver(toolchain.version.major)
