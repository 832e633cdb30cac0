"""Finished jobs by digest: the same digest needs no work."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from cubake import files
from cubake.formats import oci
from cubake.plan.records import JobResult
from cubake.store.cache import Cache

_RECORD = "result.json"


def folder_of(cache: Cache, digest: str) -> Path:
    return cache.area("results") / digest


def save(cache: Cache, result: JobResult, made: Mapping[str, Path]) -> None:
    """Keep `result`, with its artifacts and log, which `made` holds by path."""
    entry = folder_of(cache, result.digest)
    with cache.exclusive(entry.name):
        files.remove(entry)
        for path, file in made.items():
            files.copy(file, entry / path)
        files.write_text(entry / _RECORD, result.model_dump_json())


def find(cache: Cache, digest: str) -> tuple[JobResult, Path] | None:
    """The result with the folder that its paths are relative to, if it is there and whole."""
    entry = folder_of(cache, digest)
    try:
        result = JobResult.model_validate_json((entry / _RECORD).read_bytes())
        whole = all(files.sha256(entry / a.path) == a.sha256 for a in result.artifacts)
        images = (entry / a.path for a in result.artifacts if a.kind == "image")
        whole = whole and all(map(oci.is_whole, images))
    except (OSError, ValidationError):
        return None
    return (result, entry) if whole and (entry / result.log).is_file() else None
