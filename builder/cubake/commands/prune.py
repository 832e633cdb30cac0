"""Deletes image layers for `cubake cache prune`, with the buildah that `base.lock` pins."""

from cubake.cache.cache import Cache
from cubake.envs.lock_file import LockMode
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.image.buildah import Buildah
from cubake.log import JobLog, Reporter
from cubake.spec.workspace import Workspace


def delete_layers(workspace: Workspace, cache: Cache) -> None:
    """Empty the cache's store of image layers, which only buildah can do."""
    log = JobLog("prune", Reporter())
    tools = ToolchainLocks(workspace, cache, LockMode.ADD_MISSING).programs("images", log)
    Buildah(tools, cache, log).delete_layers()
