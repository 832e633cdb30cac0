"""Installs a locked environment in the cache, and mounts it in a sandbox."""

from pathlib import Path

from cubake.envs import conda
from cubake.envs.pins import Pins
from cubake.envs.pypi import Uv
from cubake.journal import Journal
from cubake.sandbox.box import Sandbox
from cubake.store.cache import Cache


def mount_conda(box: Sandbox, name: str, pins: Pins, cache: Cache, journal: Journal) -> Path:
    return box.mount(name, conda.environment(pins, box.ground.seen_at(name), cache, journal))


def mount_wheels(
    box: Sandbox, name: str, pins: Pins, cache: Cache, journal: Journal, *options: str
) -> Path:
    """Mount Python packages in a plain folder. `options` are for `uv pip install`."""

    def fill(folder: Path) -> None:
        where: list[str | Path] = ["--python", box.host("tools") / "bin/python", "--target", folder]
        Uv(cache, journal).install(pins, [*where, *options])

    return box.mount(name, cache.folder("envs", pins.digest[:24], fill))
