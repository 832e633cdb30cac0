"""Reads, hashes and removes files, and writes them so that no reader sees half of one."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ENCODING = "utf-8-sig"  # UTF-8, after the byte-order mark that Windows' editors may write


def read_text(path: Path, errors: str = "replace") -> str:
    """Read a text file that a person may have saved. Every line ending becomes a newline.

    Bytes that are not UTF-8 are replaced, unless `errors` is "strict".
    """
    return path.read_text(_ENCODING, errors)


def decode(content: bytes, errors: str = "replace") -> str:
    """Decode bytes as `read_text` does, but leave their line endings as they are."""
    return content.decode(_ENCODING, errors)


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """Return a hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary path for a file or folder, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def copy(source: Path, target: Path) -> None:
    """Copy a file's content, so that `target` is either complete or as it was."""
    with atomic(target) as partial:
        shutil.copyfile(source, partial)


def remove(path: Path) -> None:
    """Delete a file or a tree, if it is there, even where a build left folders read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for folder, names, _ in os.walk(path):
            for name in names:
                child = Path(folder, name)
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(path)


def walk(root: Path) -> list[Path]:
    """List every file and link under `root`, sorted. Links to folders are not followed."""
    found = []
    for folder, folders, names in os.walk(root):
        found += [Path(folder, name) for name in names]
        found += [Path(folder, name) for name in folders if Path(folder, name).is_symlink()]
    return sorted(found)


def inodes(root: Path) -> dict[int, int]:
    """Return the size of each file at or under `root` by inode, so that hard links count once."""
    sizes = {}
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
    for path in paths if root.is_dir() else [root]:
        with suppress(FileNotFoundError):
            stat = os.lstat(path)
            sizes[stat.st_ino] = stat.st_size
    return sizes


def size_and_mtime_hash(folders: list[Path]) -> str:
    """Hash the files' names, sizes and mtimes. Reading gigabytes for each job would be too slow."""
    found = [(folder, path) for folder in folders for path in walk(folder) if path.exists()]
    return digest([(p.relative_to(f), p.stat().st_size, p.stat().st_mtime_ns) for f, p in found])
