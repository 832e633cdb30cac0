"""The cache folder, which several runs may share at once."""

import fcntl
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import platformdirs

from cubake import files, host, process
from cubake.cache import file_states as stamps
from cubake.cache.file_states import Stamps, marker_of
from cubake.cache.root import claim_root
from cubake.errors import CubakeError, InputError

_CLOCK_SLACK = 2
"""Seconds by which a file's time may lag behind the clock."""


@dataclass
class _JobUse:
    """The environments and packages that one job has taken from the cache so far."""

    began: float = field(default_factory=time.time)
    stamps: dict[Path, Stamps] = field(default_factory=dict)
    made: list[Path] = field(default_factory=list)


_current_job: ContextVar[_JobUse | None] = ContextVar("current_job", default=None)


@dataclass(frozen=True)
class Cache:
    """One run's handle on the cache folder. `open_cache` makes it.

    A folder that it has given out is held until the run ends. Nothing deletes a held folder.
    """

    root: Path
    offline: bool = False
    """Nothing may be downloaded into it."""
    in_use: dict[Path, IO[str]] = field(default_factory=dict)
    """The folders that this run holds, each with its locked file."""
    damaged: set[Path] = field(default_factory=set)
    """The folders that this run found changed, and that a job may still be using."""
    _areas: dict[str, Path] = field(default_factory=dict)

    def area(self, name: str) -> Path:
        if not (name in self._areas and self._areas[name].is_dir()):
            (self.root / name).mkdir(parents=True, exist_ok=True)
            self._areas[name] = (self.root / name).resolve()
        return self._areas[name]

    @contextmanager
    def exclusive(self, key: object) -> Iterator[None]:
        """Hold `key` against every other thread and process."""
        with self._locked(key, fcntl.LOCK_EX):
            yield

    @contextmanager
    def shared(self, key: object) -> Iterator[None]:
        """Hold `key` against those who want it exclusively."""
        with self._locked(key, fcntl.LOCK_SH):
            yield

    def folder(
        self,
        area: str,
        key: str,
        fill: Callable[[Path], None],
        fingerprint: Callable[[Path], object] | None = None,
    ) -> Path:
        """Return a folder as `fill` made it. It is made in place: environments cannot be renamed.

        A `fingerprint` tells whether it has changed since; without one, its files' sizes and
        times do. A changed folder is made again, under another name if a job is still using it.
        """
        first = self.area(area) / key
        later = (first.with_name(f"{key}-{number}") for number in itertools.count(1))
        with self.exclusive(first):
            candidates = itertools.chain([first], later)
            return next(path for path in candidates if self._provide(path, fill, fingerprint))

    @contextmanager
    def guarding_environments(self) -> Iterator[None]:
        """Fail the block if an environment that it takes from `folder` changes before it ends."""
        use = _JobUse()
        token = _current_job.set(use)
        try:
            yield
        except CubakeError:
            process.check_cancelled()
            self._require_unchanged(use)  # the change is the likelier cause
            raise
        finally:
            _current_job.reset(token)
        self._require_unchanged(use)

    def guard(self, folder: Path, before: Stamps) -> None:
        """Have the enclosing `guarding_environments`, if there is one, watch this folder too."""
        if use := _current_job.get():
            use.stamps.setdefault(folder, before)

    def find_damage(self, folder: Path, before: Stamps, since: float | None = None) -> list[Path]:
        """Return the files that have changed, and discard what was compiled `since` a time.

        By default that is when the folder was last seen unchanged.
        """
        began, marker = time.time(), marker_of(folder)
        changed = stamps.changed_files(folder, before)
        with suppress(FileNotFoundError):
            if changed:
                self.damaged.add(folder)
                self._discard_compiles_since(since or marker.stat().st_mtime)
            else:
                os.utime(marker, (began, began))
        return changed

    def hold(self, path: Path) -> None:
        """Keep `path` from being deleted until this run ends."""
        if path not in self.in_use:
            self.in_use[path] = claim = self._claim(path).open("a")
            fcntl.flock(claim, fcntl.LOCK_SH)

    def let_go(self, path: Path) -> None:
        if claim := self.in_use.pop(path, None):
            claim.close()

    @contextmanager
    def if_unused(self, path: Path) -> Iterator[bool]:
        """Whether no run holds `path`; if so, none can until the block ends."""
        with self._claim(path).open("a") as claim:
            yield _try_lock(claim, fcntl.LOCK_EX)

    def release(self) -> None:
        for path in list(self.in_use):
            self.let_go(path)

    def _provide(
        self,
        folder: Path,
        fill: Callable[[Path], None],
        fingerprint: Callable[[Path], object] | None,
    ) -> bool:
        """Hold `folder`, complete and unchanged. False if it has changed but is in use."""
        was_held, marker = folder in self.in_use, marker_of(folder)
        self.hold(folder)
        if fingerprint is None and self._is_unchanged(folder):
            return True
        is_complete = marker.exists() and folder.exists()
        if (
            fingerprint
            and is_complete
            and (was_held or json.dumps(fingerprint(folder)) == marker.read_text())
        ):
            marker.touch()
            return True
        if was_held:
            return False
        self.let_go(folder)
        with self.if_unused(folder) as unused:
            if not unused:
                return False
            files.remove(marker)
            files.remove(folder)
            self.damaged.discard(folder)
        self.hold(folder)
        try:
            fill(folder)
        except BaseException:
            self.let_go(folder)
            raise
        if fingerprint:
            files.write_text(marker, json.dumps(fingerprint(folder)))
        else:
            self.guard(folder, stamps.record(folder))
            if use := _current_job.get():
                use.made.append(folder)
        return True

    def _is_unchanged(self, folder: Path) -> bool:
        if (use := _current_job.get()) and folder in use.stamps:
            return True  # it is looked at again when the job ends
        before = stamps.recorded(folder)
        if before is None or not folder.is_dir() or self.find_damage(folder, before):
            return False
        self.guard(folder, before)
        return True

    def _require_unchanged(self, use: _JobUse) -> None:
        changed = []
        for folder, before in use.stamps.items():
            changed += self.find_damage(folder, before, use.began)
        if changed:
            for folder in use.made:  # they may have been made from what had changed
                marker_of(folder).unlink(missing_ok=True)
            raise CubakeError(
                f"{changed[0]} changed while the job ran, so the job's result is not kept",
                "the next run makes that environment again. Builds, checks and tests must not "
                "write in their environments: have the project change a copy of the file",
            )

    def _discard_compiles_since(self, moment: float) -> None:
        """The compile cache's keys take a locked environment's content for granted."""
        objects = [path for top in self.area("objects").glob("*/") for path in files.walk(top)]
        for path in (*objects, *self.area("history").glob("opening-*.json")):
            with suppress(FileNotFoundError):
                if path.lstat().st_mtime >= moment - _CLOCK_SLACK:
                    path.unlink()

    @contextmanager
    def _locked(self, key: object, kind: int) -> Iterator[None]:
        with (self.area("mutex") / files.digest(key)[:32]).open("a") as mutex:
            while not _try_lock(mutex, kind):
                process.check_cancelled()
                time.sleep(0.02)
            yield

    def _claim(self, path: Path) -> Path:
        return self.area("mutex") / f"{files.digest(path)[:32]}.use"

    def __del__(self) -> None:
        self.release()


def open_cache(*, offline: bool = False) -> Cache:
    """While it is open, pruning removes only folders that no run holds."""
    root = Path(host.variable("CUBAKE_CACHE") or platformdirs.user_cache_path("cubake"))
    try:
        cache = Cache(claim_root(root.expanduser().resolve()), offline)
        cache.hold(cache.root)
    except OSError as error:
        raise InputError(
            f"the cache {root} cannot be written: {error.strerror}",
            "set CUBAKE_CACHE to a folder of your own",
        ) from None
    return cache


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
