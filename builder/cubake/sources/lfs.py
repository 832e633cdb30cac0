"""Finds Git LFS pointers: the short texts that stand for large files that were not fetched."""

import re
from collections.abc import Sequence
from pathlib import Path

from cubake import files
from cubake.errors import InputError
from cubake.formats import archives
from cubake.sources.build_scripts import names_file

_MAX_BYTES = 1024
_POINTER = re.compile(
    rb"version \S+git-lfs\S+\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*"
)


def find_pointers(root: Path) -> list[str]:
    """Return the names of the pointers under `root`."""
    small = (p for p in files.walk(root) if not p.is_symlink() and p.stat().st_size < _MAX_BYTES)
    return [str(path.relative_to(root)) for path in small if _POINTER.fullmatch(path.read_bytes())]


def refuse_pointers_in(package: Path) -> None:
    """Fail if a wheel, an sdist, a conda package or a layer of an image holds a pointer."""
    with archives.reading(package, package.name) as members:
        found = [
            member.name
            for member in members
            if member.content and _POINTER.fullmatch(member.content.read(_MAX_BYTES))
        ]
    _refuse(found, f"{package.name} would hold")


def refuse_named_pointers(root: Path, commands: Sequence[str]) -> None:
    """Fail if a build script names a pointer, which it could compile in beyond recognition."""
    found = [name for name in find_pointers(root) if names_file(root, name, commands)]
    _refuse(found, "the build would read")


def _refuse(names: Sequence[str], who: str) -> None:
    if names:
        raise InputError(
            f"{who} Git LFS pointers in place of files: {', '.join(names[:5])}",
            "run `git lfs install && git lfs pull`; in GitHub Actions, check out with lfs: true",
        )
