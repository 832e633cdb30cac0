"""The manifest in memory, so that adding one job neither parses nor serialises the others."""

from collections import defaultdict
from collections.abc import Iterable

from cubake.records.manifest import JobResult
from cubake.records.manifest import Manifest


class Listing:
    def __init__(self, jobs: Iterable[JobResult]) -> None:
        self.jobs: dict[str, JobResult] = {}
        self.owners: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By path, the jobs that list it, each with its hash."""
        self._entries: dict[str, str] = {}
        self._sums: dict[str, str] = {}
        for job in jobs:
            self.add(job)

    def add(self, job: JobResult) -> None:
        self.drop(job.id)
        self.jobs[job.id] = job
        self._entries[job.id] = "    " + job.model_dump_json(indent=2).replace("\n", "\n    ")
        for artifact in job.artifacts:
            self.owners[artifact.path][job.id] = artifact.sha256
            self._sums[artifact.path] = f"{artifact.sha256}  {artifact.path}\n"

    def drop(self, id: str) -> set[str]:
        """Gives the paths that the job listed."""
        if id not in self.jobs:
            return set()
        del self._entries[id]
        paths = {artifact.path for artifact in self.jobs.pop(id).artifacts}
        for path in paths:
            del self.owners[path][id]
            if not self.owners[path]:
                del self._sums[path]
        return paths

    def manifest(self) -> str:
        entries = ",\n".join(map(self._entries.__getitem__, sorted(self._entries)))
        return f'{{\n  "schema": {Manifest().version},\n  "jobs": [\n{entries}\n  ]\n}}\n'

    def sums(self) -> str:
        return "".join(map(self._sums.__getitem__, sorted(self._sums)))
