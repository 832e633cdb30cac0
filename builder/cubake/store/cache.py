"""The cache folder, which several runs may share at once."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import platformdirs

from cubake import files, host, process
from cubake.errors import InputError

_TAG = "CACHEDIR.TAG"


@dataclass(frozen=True)
class Cache:
    root: Path
    offline: bool = False
    """Nothing may be downloaded into it."""
    in_use: set[Path] = field(default_factory=set)
    """The folders that this run holds against `cubake cache prune`."""
    _areas: dict[str, Path] = field(default_factory=dict)
    _held: ExitStack = field(default_factory=ExitStack)

    def area(self, name: str) -> Path:
        if not (name in self._areas and self._areas[name].is_dir()):
            (self.root / name).mkdir(parents=True, exist_ok=True)
            self._areas[name] = (self.root / name).resolve()
        return self._areas[name]

    @contextmanager
    def exclusive(self, key: object) -> Iterator[None]:
        """Hold `key` against every other thread and process."""
        with (self.area("mutex") / files.digest(key)[:32]).open("a") as mutex:
            while not _try_lock(mutex):
                process.check_stop()
                time.sleep(0.02)
            yield

    def folder(
        self,
        area: str,
        key: str,
        fill: Callable[[Path], None],
        fingerprint: Callable[[Path], object] | None = None,
    ) -> Path:
        """A folder that is made once, in place: environments cannot be renamed.

        With a `fingerprint`, it is made again if it has changed. Without, only its files' sizes
        and times are noted, for `damaged_files`.
        """
        folder = self.area(area) / key
        marker = marker_of(folder)
        with self.exclusive(folder):
            if folder in self.in_use and marker.exists():
                return folder
            self.hold(folder)
            whole = marker.exists() and folder.exists()
            if not whole or (fingerprint and json.dumps(fingerprint(folder)) != marker.read_text()):
                files.remove(marker)
                files.remove(folder)
                fill(folder)
                files.write_text(marker, json.dumps((fingerprint or _stamps)(folder)))
            marker.touch()
        return folder

    def hold(self, path: Path) -> None:
        """Keep `path` from being pruned until this process ends."""
        if path not in self.in_use:
            self.in_use.add(path)
            fcntl.flock(self._held.enter_context(self._claim(path).open("a")), fcntl.LOCK_SH)

    @contextmanager
    def if_unused(self, path: Path) -> Iterator[bool]:
        """Whether no run holds `path`; if so, none can until the block ends."""
        with self._claim(path).open("a") as claim:
            yield _try_lock(claim)

    def release(self) -> None:
        self._held.close()
        self.in_use.clear()

    def _claim(self, path: Path) -> Path:
        return self.area("mutex") / f"{files.digest(path)[:32]}.use"

    def __del__(self) -> None:
        self.release()


def marker_of(folder: Path) -> Path:
    """It exists only once the folder is whole, and its time is that of the last use."""
    return folder.with_name(f"{folder.name}.whole")


def damaged_files(folder: Path) -> list[Path]:
    """Those that are gone or have changed since the folder was made."""
    try:
        noted = json.loads(marker_of(folder).read_text() or "{}")
    except (OSError, ValueError):
        return []
    if not isinstance(noted, dict):
        return []  # it has a fingerprint instead
    now = _stamps(folder)
    return [folder / name for name in noted if now.get(name) != noted[name]]


def open_cache(*, offline: bool = False) -> Cache:
    root = Path(host.variable("CUBAKE_CACHE") or platformdirs.user_cache_path("cubake"))
    try:
        root = root.expanduser().resolve()
        # Pruning deletes, so a folder that already holds other things is not taken over.
        if any(root.glob("*")) and not (root / _TAG).exists():
            root /= "cubake"
        root.mkdir(parents=True, exist_ok=True)
        if not (root / _TAG).exists():
            (root / _TAG).write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
    except OSError as error:
        raise InputError(
            f"the cache {root} cannot be written: {error.strerror}",
            "set CUBAKE_CACHE to a folder of your own",
        ) from None
    return Cache(root, offline)


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _stamps(folder: Path) -> dict[str, list[int]]:
    stamps = {}
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                stat = os.stat(path)
                stamps[path[len(str(folder)) + 1 :]] = [stat.st_size, int(stat.st_mtime)]
    return stamps
