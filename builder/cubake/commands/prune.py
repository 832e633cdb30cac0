"""Removes image layers for `cubake cache prune`, with the buildah that the toolchains pin."""

from cubake.cache.cache import Cache
from cubake.envs.lock_file import LockMode
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.image.buildah import Buildah
from cubake.log import JobLog, Reporter
from cubake.spec.workspace import Workspace


def forget_layers(workspace: Workspace, cache: Cache) -> None:
    """Empty the cache's store of image layers, which only buildah can do."""
    log = JobLog("prune", Reporter())
    tools = ToolchainLocks(workspace, cache, LockMode.ADD_MISSING).programs("images", log)
    Buildah(tools, cache, log).forget()
