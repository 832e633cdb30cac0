"""Sends a folder to a cluster's worker in chunks, and checks it there by its hash."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from cubake import files
from cubake.cluster.messages import CHUNK, Chunk
from cubake.errors import CubakeError
from cubake.sources import local
from cubake.sources.tree import TreeStore, content_hash

_OVERHEAD = 512
"""Counted for each chunk, so that a batch of empty files is bounded too."""


def batches(root: Path, names: Sequence[str]) -> Iterator[list[Chunk]]:
    """Yield the named files under `root`, in lists of about `CHUNK` bytes."""
    batch: list[Chunk] = []
    size = 0
    for chunk in chain.from_iterable(_chunks(root / name, name) for name in names):
        if batch and size + len(chunk.content) > CHUNK:
            yield batch
            batch, size = [], 0
        batch.append(chunk)
        size += len(chunk.content) + _OVERHEAD
    yield batch


def _chunks(path: Path, name: str) -> Iterator[Chunk]:
    if path.is_symlink():
        yield Chunk(name, link=os.readlink(path))
        return
    with path.open("rb") as stream:
        yield Chunk(name, stream.read(CHUNK), local.is_executable(path))
        while content := stream.read(CHUNK):
            yield Chunk(name, content, local.is_executable(path))


def add(folder: Path, chunks: Iterable[Chunk]) -> None:
    """Append the chunks that have arrived to their files in `folder`."""
    folder.mkdir(exist_ok=True)
    for chunk in chunks:
        path = folder / chunk.name
        if not path.resolve().is_relative_to(folder.resolve()):
            raise CubakeError(f"{chunk.name} leads out of its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        if chunk.link is not None:
            path.symlink_to(chunk.link)
            continue
        with path.open("ab") as stream:
            stream.write(chunk.content)
        path.chmod(0o755 if chunk.executable else 0o644)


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
