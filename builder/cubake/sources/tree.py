"""Source trees: folders of files that are kept in the cache, and named by their content's hash."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cubake import process
from cubake.cache.cache import Cache
from cubake.cache.file_states import marker_of
from cubake.errors import CubakeError
from cubake.sources.local import content_digest, digest_of, is_executable, list_all

Role = Literal["source", "git", "recipe", "containerfile", "image-context"]


@dataclass(frozen=True)
class SourceTree:
    """One set of files that a job is built from. A `TreeStore` finds them by `content_hash`.

    `resolve_sources` makes these. They hold no path of this machine, so they can be sent to a
    cluster's worker.
    """

    role: Role
    """`git` is the `.git` folders that the build sees, and `recipe` is the recipe's folder."""
    content_hash: str
    origin: str = ""
    """Where the recipe says that the files come from, with its placeholders filled in."""
    patches: Mapping[str, str] = field(default_factory=dict)
    """By name and in order, the hashes of the patches that were applied."""
    destination: str = "."
    """The folder where the build finds the files, relative to the top of its repository."""


class TreeStore:
    """Puts folders into the cache, and finds those that this run has used by their hash."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._paths: dict[str, Path] = {}

    def add(self, key: str, fill: Callable[[Path], None], subfolder: str = "sources") -> str:
        """Have `fill` make the folder for `key` unless the cache has it, and return its hash."""
        folder = self.cache.folder(subfolder, key, fill, content_hash)
        found: str = json.loads(marker_of(folder).read_bytes())
        self._paths[found] = folder
        return found

    def add_files(self, paths: Mapping[str, Path]) -> str:
        """Copy files into the cache under the given names, and return the hash of the copy."""
        paths = dict(sorted(paths.items()))
        expected = digest_of(paths)

        def fill(folder: Path) -> None:
            _copy(paths, folder)
            if content_hash(folder) != expected:
                message = "the source changed while it was being read"
                raise CubakeError(message, "run the command again")

        return self.add(expected, fill)

    def register(self, hash: str, path: Path) -> None:
        """Note where files are that need no copy, such as a finished job's artifacts."""
        self._paths[hash] = path

    def path(self, hash: str) -> Path:
        """Return where the files are. They may be read, and never written to."""
        return self._paths[hash]

    def copy(self, hash: str, target: Path, epoch: int) -> None:
        """Make a copy in `target` whose times and modes are the same for everyone."""
        folder = self.path(hash)
        _copy({name: folder / name for name in list_all(folder, ())}, target)
        for path in (target, *target.rglob("*")):
            os.utime(path, (epoch, epoch), follow_symlinks=False)


def content_hash(folder: Path) -> str:
    """Hash a whole folder. A corrupt source would give a wrong artifact with no error."""
    return content_digest(folder, list_all(folder, ()))


def _copy(paths: Mapping[str, Path], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name, original in paths.items():
        process.check_cancelled()
        copy = target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy, follow_symlinks=False)
        if not copy.is_symlink():
            copy.chmod(0o755 if is_executable(original) else 0o644)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)
