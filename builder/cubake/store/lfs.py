"""Finds Git LFS pointers: the short texts that stand for large files that were not fetched."""

import re
from collections.abc import Iterable
from pathlib import Path

from cubake import files
from cubake.errors import InputError
from cubake.formats import archives

_MAX_BYTES = 1024
_POINTER = re.compile(
    rb"version \S+git-lfs\S+\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*"
)
CURE = "run `git lfs install && git lfs pull`; in GitHub Actions, check out with lfs: true"


def find_pointers(root: Path) -> list[str]:
    """Return the names of the pointers under `root`."""
    small = (p for p in files.walk(root) if not p.is_symlink() and p.stat().st_size < _MAX_BYTES)
    return [str(path.relative_to(root)) for path in small if _POINTER.fullmatch(path.read_bytes())]


def refuse_pointers(names: Iterable[str], place: str) -> None:
    """Fail if `place`, which is to ship, holds any of these pointers."""
    if listed := ", ".join(list(names)[:5]):
        raise InputError(f"{place} holds Git LFS pointers in place of files: {listed}", CURE)


def refuse_pointers_in(package: Path) -> None:
    """Fail if a wheel, an sdist or a conda package holds a pointer."""
    with archives.reading(package, package.name) as members:
        found = [
            member.name
            for member in members
            if member.content and _POINTER.fullmatch(member.content.read(_MAX_BYTES))
        ]
    refuse_pointers(found, package.name)
