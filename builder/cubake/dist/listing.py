"""Keeps a dist folder's manifest in memory, so that adding a job does not parse it again."""

from collections import defaultdict
from collections.abc import Iterable

from cubake.records.manifest import JobResult, Manifest


class JobListing:
    """The entries of one manifest, by job id and by artifact path. `DistFolder` edits it."""

    def __init__(self, jobs: Iterable[JobResult]) -> None:
        self.jobs: dict[str, JobResult] = {}
        self.owners: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """For each artifact's path, the ids of the jobs that list it, each with its hash."""
        for job in jobs:
            self.add(job)

    def add(self, job: JobResult) -> None:
        self.drop(job.id)
        self.jobs[job.id] = job
        for artifact in job.artifacts:
            self.owners[artifact.path][job.id] = artifact.sha256

    def drop(self, id: str) -> None:
        if job := self.jobs.pop(id, None):
            for artifact in job.artifacts:
                self.owners[artifact.path].pop(id, None)

    def manifest(self) -> str:
        """Return the text of `manifest.json`."""
        jobs = tuple(self.jobs[id] for id in sorted(self.jobs))
        return Manifest(jobs=jobs).model_dump_json(indent=2) + "\n"


def checksums(jobs: Iterable[JobResult]) -> str:
    """Return the text of `SHA256SUMS` for these jobs' artifacts."""
    hashes = {artifact.path: artifact.sha256 for job in jobs for artifact in job.artifacts}
    return "".join(f"{hashes[path]}  {path}\n" for path in sorted(hashes))
