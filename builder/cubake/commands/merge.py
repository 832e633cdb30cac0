"""Implements `cubake merge`: joins dist folders, such as those of several CI runners, into one."""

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


def merge_outputs(folders: Sequence[Path], dist_folder: Path) -> list[JobResult]:
    dists = [dist for folder in folders for dist in dist_folders_in(folder)]
    dists = [dist for dist in dists if dist.resolve() != dist_folder.resolve()]
    entries = _entries(dists)
    tests = [file for dist in dists for file in sorted(dist.glob(f"{test_results.FOLDER}/*.json"))]
    if not (entries or tests):
        raise InputError(
            "holds no build's or test's output", "check the path", Location(folders[0])
        )
    for job, dist in entries:
        for artifact in job.artifacts:
            DistFile(artifact, dist / artifact.path, job).verify()
    results = [(test_results.read_result(file), file.parents[1]) for file in tests]
    logs = {job.log: dist for job, dist in entries}
    # Failures are saved last, so that a file's failure on a target replaces another run's pass.
    results.sort(key=lambda found: found[0].failed)
    logs |= {tested.log: dist for result, dist in results for tested in result.artifacts}
    logs = {log: dist for log, dist in logs.items() if log and (dist / log).is_file()}
    output = DistFolder(dist_folder, conda.index)
    output.reserve({a.kind for job, _ in entries for a in job.artifacts}, logs)
    reserve_results([result.target for result, _ in results], dist_folder)
    for log, dist in logs.items():
        files.copy(dist / log, dist_folder / log)
    output.begin(_unfinished(job) for job, _ in entries)
    for job, dist in entries:
        output.add_entry(job, {artifact.path: dist / artifact.path for artifact in job.artifacts})
    output.index_channel()
    failures: set[tuple[str, str]] = set()
    for result, _ in results:
        to_save = tuple(f for f in result.artifacts if (result.target, f.sha256) not in failures)
        save_result(result.model_copy(update={"artifacts": to_save}), dist_folder)
        failures |= {(result.target, f.sha256) for f in to_save if f.status == "failed"}
    return [job for job, _ in entries]


def _entries(dists: Iterable[Path]) -> list[tuple[JobResult, Path]]:
    """Return each job's result and the dist folder that holds it.

    A dependency is built by the runner of every job that needs it, and one successful build is
    enough.
    """
    found: dict[str, tuple[JobResult, Path]] = {}
    for dist in dists:
        for job in read_manifest(dist / MANIFEST).jobs:
            other, other_dist = found.setdefault(job.id, (job, dist))
            if other.artifacts and job.artifacts and other.artifacts != job.artifacts:
                message = f"{other_dist} and {dist} hold different files of {job.id}"
                raise InputError(message, "merge the folders of one run")
            if not other.artifacts:
                found[job.id] = job, dist
    return list(found.values())


def _unfinished(job: JobResult) -> JobResult:
    error = "the merge ended before this job was added"
    return job.model_copy(update={"status": "skipped", "artifacts": (), "error": error})
