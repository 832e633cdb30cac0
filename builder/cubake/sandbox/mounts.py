"""Installs a locked environment in the cache, and mounts it in a sandbox."""

from pathlib import Path

from cubake.cache.cache import Cache
from cubake.envs import conda
from cubake.envs.locked_env import LockedEnv
from cubake.envs.uv import Uv
from cubake.log import JobLog
from cubake.sandbox.spec import Sandbox


def mount_conda(sandbox: Sandbox, name: str, pins: LockedEnv, cache: Cache, log: JobLog) -> Path:
    return sandbox.mount(
        name, conda.environment(pins, sandbox.isolation.mount_point(name), cache, log)
    )


def mount_wheels(
    sandbox: Sandbox, name: str, pins: LockedEnv, cache: Cache, log: JobLog, *options: str
) -> Path:
    """Mount Python packages in a plain folder. `options` are for `uv pip install`."""

    def fill(folder: Path) -> None:
        where: list[str | Path] = [
            "--python",
            sandbox.host("tools") / "bin/python",
            "--target",
            folder,
        ]
        Uv(cache, log).install(pins, [*where, *options])

    return sandbox.mount(name, cache.folder("envs", pins.digest[:24], fill))
