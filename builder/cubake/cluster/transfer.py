"""Moves sources and artifacts between machines in chunks, and checks them by their hashes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from cubake import files
from cubake.cluster.messages import CHUNK, Chunk
from cubake.dist.write import image_parts
from cubake.errors import CubakeError
from cubake.plan import images
from cubake.records.manifest import Artifact
from cubake.sources import local
from cubake.sources.tree import TreeStore, content_hash

_OVERHEAD = 512
"""Counted for each chunk, so that a batch of empty files is bounded too."""
_NAME = r"\w[\w.+!-]*"
_ARTIFACT = re.compile(
    rf"wheelhouse/{_NAME}\.(whl|tar\.gz)|conda/[\w-]+/{_NAME}\.(conda|tar\.bz2)"
    rf"|{images.BLOBS}/[0-9a-f]{{64}}"
)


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
    folder.mkdir(parents=True, exist_ok=True)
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


def store(key: str, arriving: Iterable[list[Chunk]], trees: TreeStore) -> None:
    """Put the folder whose hash is `key` into the cache. If it is there, `arriving` is not read."""

    def fill(folder: Path) -> None:
        for batch in arriving:
            add(folder, batch)
        if content_hash(folder) != key:
            raise CubakeError("files changed on their way to the worker", "run the command again")

    trees.add(key, fill)


def artifact_files(folder: Path, artifacts: Iterable[Artifact]) -> list[str]:
    """Return the paths of the artifacts in `folder`, with those of an image's layers."""
    made = {artifact.path: folder / artifact.path for artifact in artifacts}
    return sorted(made | image_parts(made))


def add_artifacts(folder: Path, chunks: list[Chunk]) -> None:
    """Append a worker's chunks to their files, which must be artifacts."""
    for chunk in chunks:
        _require_artifact(chunk.name, is_file=chunk.link is None)
    add(folder, chunks)


def are_intact(folder: Path, artifacts: Sequence[Artifact]) -> bool:
    """Return whether `folder` holds each artifact, and each layer of an image, with its hash."""

    def holds(path: str, sha256: str) -> bool:
        _require_artifact(path)
        return (folder / path).is_file() and files.sha256(folder / path) == sha256

    return all(holds(artifact.path, artifact.sha256) for artifact in artifacts) and all(
        holds(path, blob.name)
        for path, blob in image_parts({a.path: folder / a.path for a in artifacts}).items()
    )


def _require_artifact(path: str, *, is_file: bool = True) -> None:
    if not (is_file and _ARTIFACT.fullmatch(path)):
        raise CubakeError(f"a worker offers {path!r}, which is no artifact's path")
