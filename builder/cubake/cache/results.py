"""Caches finished jobs by the digest of their inputs, so that the same job is built once.

An entry appears by rename and never changes, since another run may be reading it. A digest that
is built again gets a further entry, `DIGEST-1`, and only pruning removes the earlier one.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from cubake import files
from cubake.cache.cache import Cache
from cubake.formats import oci
from cubake.records.manifest import JobResult

_RECORD = "result.json"


def save(cache: Cache, result: JobResult, paths: Mapping[str, Path]) -> Path:
    """Store `result` with its artifacts and log, which `paths` locates. Return their folder."""
    with cache.exclusive(result.digest):
        found = find(cache, result.digest)
        if (
            found
            and _contents(found[0]) == _contents(result)
            and found[0].checked >= result.checked
        ):
            return found[1]
        existing = _entries(cache, result.digest)
        name = f"{result.digest}-{_number(existing[0]) + 1}" if existing else result.digest
        with files.atomic(cache.subfolder("results") / name) as partial:
            for path, file in paths.items():
                files.copy(file, partial / path)
            files.write_text(partial / _RECORD, result.model_dump_json())
    return cache.subfolder("results") / name


def find(cache: Cache, digest: str) -> tuple[JobResult, Path] | None:
    """The newest result with the folder that its paths are relative to, if it is complete."""
    newest = next(_stored(cache, digest), None)
    return newest if newest and _is_complete(*newest) else None


def _is_complete(result: JobResult, entry: Path) -> bool:
    images = [entry / a.path for a in result.artifacts if a.kind == "image"]
    try:
        return (
            all(files.sha256(entry / a.path) == a.sha256 for a in result.artifacts)
            and all(map(oci.is_complete, images))
            and (entry / result.log).is_file()
        )
    except OSError:
        return False


def _stored(cache: Cache, digest: str) -> Iterator[tuple[JobResult, Path]]:
    for entry in _entries(cache, digest):
        with suppress(OSError, ValidationError):
            yield JobResult.model_validate_json((entry / _RECORD).read_bytes()), entry


def _entries(cache: Cache, digest: str) -> list[Path]:
    """List the cache entries of `digest`, newest first."""
    folder = cache.subfolder("results")
    found = [folder / name for name in os.listdir(folder) if name.startswith(digest)]
    return sorted(found, key=_number, reverse=True)


def _number(entry: Path) -> int:
    suffix = entry.name.partition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


def _contents(result: JobResult) -> set[tuple[str, str]]:
    return {(artifact.path, artifact.sha256) for artifact in result.artifacts}
