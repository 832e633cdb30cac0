"""Joining output folders, such as those of several CI runners, into one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cubake import files
from cubake.envs import conda
from cubake.errors import InputError, Location
from cubake.pipeline.output import Output
from cubake.pipeline.testing import save_result
from cubake.plan import verdicts
from cubake.plan.records import JobResult
from cubake.store.built import MANIFEST, BuiltFile, homes_in, read_manifest


def merge_outputs(folders: Sequence[Path], target: Path) -> list[JobResult]:
    homes = [home for folder in folders for home in homes_in(folder)]
    homes = [home for home in homes if home.resolve() != target.resolve()]
    entries = _entries(homes)
    tests = [file for home in homes for file in sorted(home.glob(f"{verdicts.FOLDER}/*.json"))]
    if not (entries or tests):
        raise InputError(
            "holds no build's or test's output", "check the path", Location(folders[0])
        )
    for job, home in entries:
        for artifact in job.artifacts:
            BuiltFile(artifact, home / artifact.path, job).verify()
    output = Output(target, conda.index)
    for job, home in entries:
        _copy([job.log], home, target)
        output.add(
            job,
            {artifact.path: home / artifact.path for artifact in job.artifacts},
        )
    for file in tests:
        result = verdicts.read_result(file)
        _copy((tested.log for tested in result.artifacts), file.parents[1], target)
        save_result(result, target)
    return [job for job, _ in entries]


def _entries(homes: Iterable[Path]) -> list[tuple[JobResult, Path]]:
    """A job that others need is built by each of their runners. One success is enough."""
    found: dict[str, tuple[JobResult, Path]] = {}
    for home in homes:
        for job in read_manifest(home / MANIFEST).jobs:
            other, place = found.setdefault(job.id, (job, home))
            if other.artifacts and job.artifacts and other.artifacts != job.artifacts:
                message = f"{place} and {home} hold different files of {job.id}"
                raise InputError(message, "merge the folders of one run")
            if not other.artifacts:
                found[job.id] = job, home
    return list(found.values())


def _copy(logs: Iterable[str], home: Path, target: Path) -> None:
    for log in logs:
        if log and (home / log).is_file():
            files.copy(home / log, target / log)
