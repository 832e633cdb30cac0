"""What the stages of any job may use on the machine where they run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cubake import host
from cubake.build.inputs import JobInputs
from cubake.build.memo import Memo
from cubake.build.options import BuildOptions
from cubake.cache.cache import Cache, open_cache
from cubake.cache.history import CompileCost, CompileHistory
from cubake.compile.server import StepReply
from cubake.compile.slots import CompileSlots
from cubake.envs.locked_env import LockedEnv
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.process import CancelToken
from cubake.sandbox.bubblewrap import detect_isolation
from cubake.sandbox.spec import Isolation
from cubake.sources.tree import TreeStore


class StepExecutor(Protocol):
    """Runs nvcc's steps on the workers of a cluster, each of which calls `steps.run_step`."""

    def cores(self) -> int:
        """Return how many steps the cluster can run at once."""

    def run(
        self, inputs: JobInputs, tool: str, payload: bytes, expected: CompileCost
    ) -> StepReply | None:
        """Run a step of the job, or return None to leave it to the job's own machine."""


@dataclass(frozen=True)
class Services:
    """This machine's cache, sandbox and cores, which all the jobs of one run share.

    A command makes one with `open_services`, and so does a cluster's worker, which adds a
    `step_executor` for each job. It gives no access to lock files or the output folder.
    """

    options: BuildOptions
    cache: Cache
    trees: TreeStore
    compile_slots: CompileSlots
    cancel: CancelToken = field(default_factory=CancelToken)
    step_executor: StepExecutor | None = None
    memo: Memo = field(default_factory=Memo)

    def isolation(self, base: Mapping[str, LockedEnv], log: JobLog, *, wanted: bool) -> Isolation:
        """Find out, once, whether a sandbox that is `wanted` works. `base` pins its programs."""
        key = wanted, *(base[name].digest for name in ("bubblewrap", "system", "tools"))
        return self.memo.get(key, lambda: detect_isolation(base, self.cache, log, isolate=wanted))

    def compile_history(self, job: Job) -> CompileHistory:
        """Return the measured memory and time of the compiles of jobs like `job`."""
        path = CompileHistory.file_of(job, self.cache)
        return self.memo.get(path, lambda: CompileHistory(path))


def open_services(options: BuildOptions) -> Services:
    host.require_linux()
    cache = open_cache(offline=options.offline)
    slots = CompileSlots(options.cores or host.cores(), options.memory or host.memory() * 9 // 10)
    return Services(options, cache, TreeStore(cache), slots)
