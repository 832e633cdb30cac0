"""The cache folder, which several runs may share at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from cubake import files, host, process
from cubake.errors import InputError


@dataclass(frozen=True)
class Cache:
    root: Path
    offline: bool = False
    """Nothing may be downloaded into it."""

    def area(self, name: str) -> Path:
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder.resolve()

    @contextmanager
    def exclusive(self, key: object) -> Iterator[None]:
        """Hold `key` against every other thread and process."""
        lock = FileLock(self.area("mutex") / files.digest(key)[:32])
        while True:
            try:
                lock.acquire(timeout=0.5, poll_interval=0.02)
                break
            except Timeout:
                process.check_stop()
        try:
            yield
        finally:
            lock.release()

    def folder(self, area: str, key: str, fill: Callable[[Path], None]) -> Path:
        """A folder that is made once, in place: environments cannot be renamed."""
        folder = self.area(area) / key
        whole = folder.with_name(f"{key}.whole")
        if not (whole.exists() and folder.exists()):
            with self.exclusive((area, key)):
                if not (whole.exists() and folder.exists()):
                    files.remove(whole)
                    files.remove(folder)
                    fill(folder)
                    whole.touch()
        return folder


def open_cache(*, offline: bool = False) -> Cache:
    root = Path(host.variable("CUBAKE_CACHE") or platformdirs.user_cache_path("cubake"))
    try:
        root = root.expanduser().resolve()
        root.mkdir(parents=True, exist_ok=True)
        (root / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
    except OSError as error:
        raise InputError(
            f"the cache {root} cannot be written: {error.strerror}",
            "set CUBAKE_CACHE to a folder of your own",
        ) from None
    return Cache(root, offline)
