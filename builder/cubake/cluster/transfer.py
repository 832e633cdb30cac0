"""Folders that travel in pieces, known by the hash of their content."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cubake import files
from cubake.cluster.messages import CHUNK, Chunk
from cubake.errors import CubakeError
from cubake.sources import local
from cubake.sources.tree import TreeStore, content_hash

_OVERHEAD = 512
"""Counted for each piece, so that a batch of empty files is bounded too."""


def batches(root: Path, names: Sequence[str]) -> Iterator[list[Chunk]]:
    batch: list[Chunk] = []
    size = 0
    for piece in (piece for name in names for piece in _pieces(root / name, name)):
        if batch and size + len(piece.content) > CHUNK:
            yield batch
            batch, size = [], 0
        batch.append(piece)
        size += len(piece.content) + _OVERHEAD
    yield batch


def _pieces(path: Path, name: str) -> Iterator[Chunk]:
    if path.is_symlink():
        yield Chunk(name, link=os.readlink(path))
        return
    with path.open("rb") as stream:
        yield Chunk(name, stream.read(CHUNK), local.is_executable(path))
        while content := stream.read(CHUNK):
            yield Chunk(name, content, local.is_executable(path))


def add(folder: Path, pieces: Iterable[Chunk]) -> None:
    folder.mkdir(exist_ok=True)
    for piece in pieces:
        path = folder / piece.name
        if not path.resolve().is_relative_to(folder.resolve()):
            raise CubakeError(f"{piece.name} leads out of its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        if piece.link is not None:
            path.symlink_to(piece.link)
            continue
        with path.open("ab") as stream:
            stream.write(piece.content)
        path.chmod(0o755 if piece.executable else 0o644)


def store(key: str, arrived: Path, trees: TreeStore) -> bool:
    """Move what has `arrived` into the cache, and return whether the folder `key` is now there."""

    def fill(folder: Path) -> None:
        if not arrived.exists():
            raise FileNotFoundError(key)
        if content_hash(arrived) != key:
            files.remove(arrived)
            raise CubakeError("files changed on their way to the worker", "run the command again")
        arrived.rename(folder)

    try:
        trees.add(key, fill)
    except FileNotFoundError:
        return False
    return True
