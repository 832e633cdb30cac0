"""Joining output folders, such as those of several CI runners, into one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cubake import files
from cubake.dist.read import MANIFEST, DistFile, dist_folders_in, read_manifest
from cubake.dist.write import DistFolder
from cubake.envs import conda
from cubake.errors import InputError, Location
from cubake.records import test_results
from cubake.records.manifest import JobResult
from cubake.report.test_files import reserve_results, save_result


def merge_outputs(folders: Sequence[Path], target: Path) -> list[JobResult]:
    homes = [home for folder in folders for home in dist_folders_in(folder)]
    homes = [home for home in homes if home.resolve() != target.resolve()]
    entries = _entries(homes)
    tests = [file for home in homes for file in sorted(home.glob(f"{test_results.FOLDER}/*.json"))]
    if not (entries or tests):
        raise InputError(
            "holds no build's or test's output", "check the path", Location(folders[0])
        )
    for job, home in entries:
        for artifact in job.artifacts:
            DistFile(artifact, home / artifact.path, job).verify()
    results = [(test_results.read_result(file), file.parents[1]) for file in tests]
    logs = {job.log: home for job, home in entries}
    # A file that passed in one run on a target and failed in another has failed.
    results.sort(key=lambda found: found[0].failed)
    logs |= {tested.log: home for result, home in results for tested in result.artifacts}
    logs = {log: home for log, home in logs.items() if log and (home / log).is_file()}
    output = DistFolder(target, conda.index)
    output.reserve({a.kind for job, _ in entries for a in job.artifacts}, logs)
    reserve_results([result.target for result, _ in results], target)
    for log, home in logs.items():
        files.copy(home / log, target / log)
    output.begin(_unfinished(job) for job, _ in entries)
    for job, home in entries:
        output.add(job, {artifact.path: home / artifact.path for artifact in job.artifacts})
    output.index_channel()
    failures: set[tuple[str, str]] = set()
    for result, _ in results:
        news = tuple(f for f in result.artifacts if (result.target, f.sha256) not in failures)
        save_result(result.model_copy(update={"artifacts": news}), target)
        failures |= {(result.target, f.sha256) for f in news if f.status == "failed"}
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


def _unfinished(job: JobResult) -> JobResult:
    error = "the merge ended before this job was added"
    return job.model_copy(update={"status": "skipped", "artifacts": (), "error": error})
