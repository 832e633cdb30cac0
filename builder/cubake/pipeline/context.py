"""What all the jobs of one run share."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from cubake import host
from cubake.compile.remote import Remote
from cubake.compile.session import Sharing
from cubake.compile.turns import Budget
from cubake.envs.lockfile import Mode
from cubake.envs.locks import Locks
from cubake.journal import Journal, Watcher
from cubake.pipeline.places import Places
from cubake.plan.artifacts import python_of
from cubake.plan.job import Job
from cubake.plan.records import JobResult
from cubake.sandbox.box import Ground
from cubake.sandbox.ground import lay_ground
from cubake.spec.names import conda_stem
from cubake.spec.workspace import Workspace
from cubake.store import results
from cubake.store.cache import open_cache
from cubake.store.history import Costs
from cubake.store.registry import Skopeo

_MOST_AT_ONCE = 8

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    output: Path = Path("dist")
    cores: int | None = None
    memory: int | None = None
    time_budget: float | None = None
    remote_cache: Remote | None = None
    locks: Mode = Mode.COMPLETE
    offline: bool = False
    reuse: bool = True
    check: bool = True
    isolate: bool = True
    fail_fast: bool = False


def jobs_at_once(cores: int) -> int:
    """One more than cores, so that packaging or a check overlaps with the compiles."""
    return 1 if cores == 1 else min(cores + 1, _MOST_AT_ONCE)


class Context:
    def __init__(self, workspace: Workspace, options: Options, watcher: Watcher) -> None:
        host.require_linux()
        self.options = options
        self.watcher = watcher
        self.epoch = host.epoch()
        self.cache = open_cache(offline=options.offline)
        self.locks = Locks(workspace, self.cache, options.locks, checks=options.check)
        cores = options.cores or host.cores()
        self.budget = Budget(cores, options.memory or host.memory() * 9 // 10)
        self.jobs_at_once = jobs_at_once(cores)
        self.places = Places(self.jobs_at_once)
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
        for need in job.all_needs:
            kept = self.folder_of(need)
            others = set(need.pythons) - {None, job.cell.python or need.cell.python}
            for artifact in self.results[need.id].artifacts:
                if artifact.kind == kind and python_of(artifact.path) not in others:
                    found[conda_stem(artifact.path)] = kept / artifact.path
        return list(found.values())

    def folder_of(self, job: Job) -> Path:
        """That of a finished job's files. Not the output's, where another run may replace them."""
        return self.received.get(job.id) or results.folder_of(self.cache, self.results[job.id])

    def sharing(self, job: Job) -> Sharing:
        path = Costs.file_of(job, self.cache)
        costs = self.once(path, lambda: Costs(path))
        # A job that still uses a changed environment may be adding wrong objects right now.
        reuse = self.options.reuse and not self.cache.damaged
        return Sharing(self.budget, costs, reuse, self.options.remote_cache)

    def skopeo(self, journal: Journal) -> Skopeo:
        return Skopeo(self.locks.programs("images", journal), self.cache, journal)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What many jobs of the run would work out alike."""
        with self._mutexes.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
        return cast(T, self._made[key])

    def ground(self, journal: Journal) -> Ground:
        def lay() -> Ground:
            base = self.locks.base(journal)
            return lay_ground(base, self.cache, journal, isolate=self.options.isolate)

        return self.once("ground", lay)
