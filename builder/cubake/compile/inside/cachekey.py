"""What ccache must know about a compile and cannot see for itself."""

import hashlib
import os
from collections.abc import Iterator

_HEADERS = (
    "",
    ".h",
    ".hh",
    ".hpp",
    ".hxx",
    ".h++",
    ".cuh",
    ".inc",
    ".inl",
    ".ipp",
    ".tcc",
    ".tpp",
    ".def",
)
_BUILD_FOLDERS = (".", "CMakeFiles", "__pycache__", "lib.linux-", "bdist.linux-")


def hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="surrogateescape")).hexdigest()


def file_hash(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def header_names(folders: list[str], locked: list[str]) -> list[str]:
    """The headers that are in reach.

    ccache checks only those that were included last time. It would miss a new one that comes
    earlier on the include path, or that `__has_include` asks for.
    """
    roots: list[str] = []
    for folder in sorted({os.path.abspath(folder) + "/" for folder in folders}):
        if not folder.startswith((*roots, *locked)):
            roots.append(folder)
    return sorted(name for root in roots for name in _headers(root))


def _headers(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        yield from (f"{folder}/{n}" for n in folders if os.path.islink(f"{folder}/{n}"))
        folders[:] = [name for name in folders if not name.startswith(_BUILD_FOLDERS)]
        for name in names:
            if not name.startswith(".") and os.path.splitext(name)[1] in _HEADERS:
                yield f"{folder}/{name}"
