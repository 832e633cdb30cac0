"""One lock file in use: finding pins in it, and bringing it up to date."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from pathlib import Path

from cubake import files
from cubake.cache.cache import Cache
from cubake.envs.locked_env import LockedEnv, check_lockable
from cubake.errors import InputError, Location
from cubake.spec.lock import (
    DEFAULT_INDEX,
    DynamicRequirements,
    Entry,
    EnvSpec,
    Lock,
    pin_of,
    read_lock,
    render_lock,
)
from cubake.spec.names import split_conda_name

Solver = Callable[[Iterable[str]], LockedEnv]
"""Finds pins, keeping as many as it can of those that it is given."""


class LockMode(Enum):
    LOCKED = "never change a lock"
    ADD_MISSING = "add what is missing"
    UPDATE = "solve everything afresh"


class StaleLock(InputError):
    pass


class LockFile:
    def __init__(
        self, path: Path, cache: Cache, mode: LockMode, behind: "LockFile | None" = None
    ) -> None:
        """What `behind` already pins is taken from there."""
        self._behind = behind
        self.path = path
        self._cache = cache
        self._mode = mode
        self._renewed: set[EnvSpec] = set()
        self._renewed_images: set[str] = set()
        self._read: tuple[object, Lock] | None = None
        self._reading = threading.Lock()
        self._found: dict[EnvSpec, tuple[Lock, LockedEnv | None]] = {}
        self.changed = False

    def find(self, request: EnvSpec) -> LockedEnv | None:
        lock = self._lock()
        known = self._found.get(request)
        if known is None or known[0] is not lock:
            entry = next((entry for entry in lock.env if entry.answers(request)), None)
            pins = LockedEnv(request, lock.files_of(entry)) if entry else None
            known = self._found[request] = lock, pins
        return known[1]

    def pins(self, user: str, request: EnvSpec, solve: Solver) -> LockedEnv:
        """The pins for `request`. `user` names who asks, so that its old entry can go."""
        if self._behind and (inherited := self._behind.find(request)):
            return inherited
        if self._mode is LockMode.LOCKED:
            return self.find(request) or self._refuse(f"has no up-to-date pins for {user}")
        if (pins := self._current(request)) and self._lists(user, request):
            return pins
        with self._cache.exclusive(self.path):
            lock = self._lock()
            if not (pins := self._current(request)):
                pins = solve(self._preferred(lock, user, request))
            self._write(_with(lock, user, pins))
            self._renewed.add(request)  # only now, since others look without waiting
            return pins

    def pins_of(self, user: str, solve: Callable[[], LockedEnv]) -> LockedEnv:
        """The pins of a user whose request is costly to find out, and never changes."""
        entry = next((entry for entry in self._lock().env if user in entry.used_by), None)
        if entry:
            request = EnvSpec(**{key: getattr(entry, key) for key in EnvSpec.model_fields})
            if pins := self._current(request):
                return pins
        if self._mode is LockMode.LOCKED:
            return self._refuse(f"has no up-to-date pins for {user}")
        solved = solve()
        return self.pins(user, solved.request, lambda _: solved)

    def _current(self, request: EnvSpec) -> LockedEnv | None:
        due = self._mode is LockMode.UPDATE and request not in self._renewed
        return None if due else self.find(request)

    def _lists(self, user: str, request: EnvSpec) -> bool:
        return any(user in entry.used_by and entry.answers(request) for entry in self._lock().env)

    def asked(self, job: str) -> DynamicRequirements | None:
        return self._lock().asked.get(job) or (self._behind.asked(job) if self._behind else None)

    def record(self, job: str, asked: DynamicRequirements) -> None:
        if asked == self.asked(job):
            return
        check_lockable([*asked.build, *asked.run])  # once written, it would outlast its fix
        if self._mode is LockMode.LOCKED:
            raise StaleLock(
                f"lacks requirements that the project gives when it is built, for {job}",
                "build that job once without --locked, and commit the lock",
                Location(self.path),
            )
        with self._cache.exclusive(self.path):
            lock = self._lock()
            self._write(lock.model_copy(update={"asked": lock.asked | {job: asked}}))

    def image(self, name: str) -> str | None:
        return self._lock().images.get(name)

    def pin_image(self, name: str, find_digest: Callable[[], str]) -> None:
        """Make sure that the base image `name` is pinned."""
        if self._mode is LockMode.LOCKED:
            if not self.image(name):
                self._refuse(f"has no digest for the base image {name}")
            return
        with self._cache.exclusive(self.path):
            if self.image(name) and (
                self._mode is not LockMode.UPDATE or name in self._renewed_images
            ):
                return
            lock = self._lock()
            self._write(lock.model_copy(update={"images": lock.images | {name: find_digest()}}))
            self._renewed_images.add(name)

    def keep_only(self, jobs: Collection[str], bases: Collection[str] = ()) -> None:
        """Forget the jobs and base images that the recipe no longer has."""
        with self._cache.exclusive(self.path):
            lock = self._lock()
            env = [_used_by(e, [u for u in e.used_by if u.split()[0] in jobs]) for e in lock.env]
            asked = {job: value for job, value in lock.asked.items() if job in jobs}
            kept = {"env": tuple(e for e in env if e.used_by), "asked": asked}
            images = {name: digest for name, digest in lock.images.items() if name in bases}
            self._write(lock.model_copy(update=kept | {"images": images}))

    def _preferred(self, lock: Lock, user: str, request: EnvSpec) -> list[str]:
        """The user's old pins, and its neighbours' for the rest, so that jobs share downloads."""
        entries = [
            entry
            for entry in lock.env
            if (entry.kind, entry.platform, entry.index)
            == (request.kind, request.platform, request.index)
            and (self._mode is not LockMode.UPDATE or any(map(entry.answers, self._renewed)))
        ]
        job = user.split()[0]
        entries.sort(key=lambda e: (user in e.used_by, any(u.split()[0] == job for u in e.used_by)))
        return list({_package(pin): pin for entry in entries for pin in entry.pins}.values())

    def _refuse(self, problem: str) -> LockedEnv:
        message = problem if self.path.exists() else "does not exist"
        raise StaleLock(message, "run `cubake lock`, and commit the result", Location(self.path))

    def _lock(self) -> Lock:
        stat = self.path.stat() if self.path.exists() else None
        stamp = stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        with self._reading:  # or each job that starts would parse it
            if self._read is None or self._read[0] != stamp:
                self._read = stamp, read_lock(self.path)
            return self._read[1]

    def _write(self, lock: Lock) -> None:
        text = render_lock(lock)
        if self.path.exists() and text == render_lock(self._lock()):
            return
        try:
            files.write_text(self.path, text)
        except PermissionError:
            hint = "run `cubake lock` where you may write, or build from a copy"
            raise InputError(
                "is out of date and cannot be written", hint, Location(self.path)
            ) from None
        self.changed = True


def _with(lock: Lock, user: str, pins: LockedEnv) -> Lock:
    users = {user, *(u for e in lock.env if e.answers(pins.request) for u in e.used_by)}
    new = Entry.model_validate(
        {**pins.request.model_dump(), "used-by": sorted(users), "pins": list(pins.hashes)}
    )
    others = [_used_by(entry, set(entry.used_by) - users) for entry in lock.env]
    others = [entry for entry in others if entry.used_by]
    hashes = {origin: dict(found) for origin, found in lock.files.items()}
    if pins.request.kind == "pypi":
        _add_python_files(hashes, pins, others)
    else:
        for origin, found in pins.files.items():
            hashes.setdefault(origin, {}).update(found)
    return lock.model_copy(update={"env": (*others, new), "files": hashes})


def _add_python_files(
    hashes: dict[str, dict[str, str]], pins: LockedEnv, others: list[Entry]
) -> None:
    """Add new pins' files, so that no entry with another index gets other bytes than it had.

    A framework's index may hold a file of PyPI's name with other bytes. An entry that uses such
    an index then keeps its files of that pin under the index's name.
    """
    index = pins.request.index
    usual = hashes.setdefault(DEFAULT_INDEX, {})
    for origin, found in pins.files.items():
        for pin in {pin_of("pypi", name) for name in found}:
            new, old = _of_pin(found, pin), _of_pin(usual, pin)
            differs = any(old.get(name, sha256) != sha256 for name, sha256 in new.items())
            if index and (origin == index or differs or _of_pin(hashes.get(index, {}), pin)):
                own = hashes.setdefault(index, {})
                is_new_here = not _of_pin(own, pin)
                if is_new_here and any(e.index == index and pin in e.pins for e in others):
                    own |= old  # the files of its other Pythons and platforms
                own |= new
                continue
            for entry in others:
                if differs and entry.index and pin in entry.pins:
                    own = hashes.setdefault(entry.index, {})
                    own |= _of_pin(own, pin) or old
            usual |= new


def _of_pin(hashes: Mapping[str, str], pin: str) -> dict[str, str]:
    return {name: sha256 for name, sha256 in hashes.items() if pin_of("pypi", name) == pin}


def _used_by(entry: Entry, users: Iterable[str]) -> Entry:
    return entry.model_copy(update={"used_by": tuple(sorted(users))})


def _package(pin: str) -> str:
    return pin.partition("==")[0] if "==" in pin else split_conda_name(pin)[0]
