"""Finished jobs by digest: the same digest needs no work."""

from pathlib import Path

from pydantic import ValidationError

from cubake import files
from cubake.plan.records import JobResult
from cubake.store.cache import Cache

_RECORD = "result.json"


def save(cache: Cache, result: JobResult, folder: Path) -> None:
    """Keep `result`, whose artifacts and log are under `folder`."""
    entry = cache.area("results") / result.digest
    with cache.exclusive(entry.name):
        files.remove(entry)
        for path in (result.log, *(artifact.path for artifact in result.artifacts)):
            files.copy(folder / path, entry / path)
        files.write_text(entry / _RECORD, result.model_dump_json())


def find(cache: Cache, digest: str) -> tuple[JobResult, Path] | None:
    """The result with the folder that its paths are relative to, if it is there and whole."""
    entry = cache.area("results") / digest
    try:
        result = JobResult.model_validate_json((entry / _RECORD).read_bytes())
        whole = all(files.sha256(entry / a.path) == a.sha256 for a in result.artifacts)
    except (OSError, ValidationError):
        return None
    return (result, entry) if whole and (entry / result.log).is_file() else None
