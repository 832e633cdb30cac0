"""What all the jobs of one run share."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from cubake import host
from cubake.build.job_slots import JobSlots
from cubake.cache import results
from cubake.cache.cache import open_cache
from cubake.cache.history import CompileHistory
from cubake.compile.remote_cache import RemoteCache
from cubake.compile.session import CompileOptions
from cubake.compile.slots import CompileSlots
from cubake.envs.job_locks import Locks
from cubake.envs.lock_file import LockMode
from cubake.log import JobLog, Reporter
from cubake.network.skopeo import Skopeo
from cubake.plan.artifacts import python_of
from cubake.plan.job import Job
from cubake.records.manifest import JobResult
from cubake.sandbox.bubblewrap import detect_isolation
from cubake.sandbox.spec import Isolation
from cubake.spec.names import conda_stem
from cubake.spec.workspace import Workspace

_MOST_AT_ONCE = 8

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    output: Path = Path("dist")
    cores: int | None = None
    memory: int | None = None
    time_budget: float | None = None
    remote_cache: RemoteCache | None = None
    locks: LockMode = LockMode.ADD_MISSING
    offline: bool = False
    reuse: bool = True
    check: bool = True
    isolate: bool = True
    fail_fast: bool = False


def jobs_at_once(cores: int) -> int:
    """One more than cores, so that packaging or a check overlaps with the compiles."""
    return 1 if cores == 1 else min(cores + 1, _MOST_AT_ONCE)


class Context:
    def __init__(self, workspace: Workspace, options: Options, reporter: Reporter) -> None:
        host.require_linux()
        self.options = options
        self.reporter = reporter
        self.epoch = host.epoch()
        self.cache = open_cache(offline=options.offline)
        self.locks = Locks(workspace, self.cache, options.locks, checks=options.check)
        cores = options.cores or host.cores()
        self.budget = CompileSlots(cores, options.memory or host.memory() * 9 // 10)
        self.jobs_at_once = jobs_at_once(cores)
        self.places = JobSlots(self.jobs_at_once)
        self.results: dict[str, JobResult] = {}
        self.received: dict[str, Path] = {}
        """On a cluster's worker, by job, the folder of the artifacts that were sent."""
        self.provenance: dict[str, str] = {}
        """By job, the record that a rebuild carries over as it is."""
        self._made: dict[Hashable, object] = {}
        self._mutexes: dict[Hashable, threading.Lock] = {}

    def needed(self, job: Job, kind: str) -> list[Path]:
        """The artifacts of the jobs that `job` needs; of a conda package, one format."""
        found = {}
        for dependency in job.all_dependencies:
            kept = self.folder_of(dependency)
            others = set(dependency.pythons) - {None, job.cell.python or dependency.cell.python}
            for artifact in self.results[dependency.id].artifacts:
                if artifact.kind == kind and python_of(artifact.path) not in others:
                    found[conda_stem(artifact.path)] = kept / artifact.path
        return list(found.values())

    def folder_of(self, job: Job) -> Path:
        """That of a finished job's files. Not the output's, where another run may replace them."""
        return self.received.get(job.id) or results.folder_of(self.cache, self.results[job.id])

    def sharing(self, job: Job) -> CompileOptions:
        path = CompileHistory.file_of(job, self.cache)
        costs = self.once(path, lambda: CompileHistory(path))
        # A job that still uses a changed environment may be adding wrong objects right now.
        reuse = self.options.reuse and not self.cache.damaged
        return CompileOptions(self.budget, costs, reuse, self.options.remote_cache)

    def skopeo(self, log: JobLog) -> Skopeo:
        return Skopeo(self.locks.programs("images", log), self.cache, log)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What many jobs of the run would work out alike."""
        with self._mutexes.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
        return cast(T, self._made[key])

    def isolation(self, log: JobLog) -> Isolation:
        def lay() -> Isolation:
            base = self.locks.base(log)
            return detect_isolation(base, self.cache, log, isolate=self.options.isolate)

        return self.once("ground", lay)
