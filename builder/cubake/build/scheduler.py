"""Running a plan's jobs side by side, longest first, each once those that it needs are done."""

import heapq
import math
import queue
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from cubake import process
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.local_worker import Making
from cubake.build.run_job import Runner
from cubake.cache import history
from cubake.dist.entries import entry_of
from cubake.dist.write import DistFolder
from cubake.envs import conda
from cubake.errors import CubakeError, Interrupted
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.records.manifest import JobResult

_AHEAD = 2
"""Jobs that download while they wait for a place among those that build."""


@dataclass(frozen=True)
class Outcome:
    results: list[JobResult]
    exit_code: int


class Scheduler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._output = DistFolder(context.options.output, conda.index)
        self._exit_codes = [0]
        self._given_up = ""

    def run(self, jobs: Sequence[Job]) -> Outcome:
        """`jobs` come after those that they need."""
        context, seconds = self._context, self._context.options.time_budget
        pool = ThreadPoolExecutor(max(len(jobs), 1))  # it starts only the threads that are used
        reason = "the time budget ran out; the next run goes on from the cache"
        timer = threading.Timer(seconds or 0, self._give_up, [reason])
        try:
            if seconds:
                timer.start()
            self._run_all(jobs, pool)
        except BaseException:
            process.stop_all()
            raise
        finally:
            timer.cancel()
            pool.shutdown(cancel_futures=True)
        return Outcome([context.results[job.id] for job in jobs], max(self._exit_codes))

    def _places(self) -> int:
        return self._context.jobs_at_once

    def _making(self, inputs: Inputs, context: Context, log: JobLog) -> Making:
        return Making(inputs, context, log)

    def _run_all(self, jobs: Sequence[Job], pool: ThreadPoolExecutor) -> None:
        context = self._context
        waiting = {job.id: len(job.dependencies) for job in jobs}
        dependents = defaultdict(list)
        for job in jobs:
            for dependency in job.dependencies:
                dependents[dependency.id].append(job)
        ahead = self._time_ahead(jobs, dependents)
        ranks = {job.id: (-ahead[job.id], number) for number, job in enumerate(jobs)}
        ready = sorted(ranks[job.id] for job in jobs if not job.dependencies)
        finished: queue.SimpleQueue[Future[JobResult]] = queue.SimpleQueue()
        running = 0

        def end(job: Job, future: Future[JobResult]) -> None:
            context.places.leave(job.id)
            finished.put(future)

        for _ in jobs:
            while ready and running < self._places() + _AHEAD:
                job = jobs[heapq.heappop(ready)[1]]
                context.places.join(job.id)  # here, so that the line keeps this order
                future = pool.submit(self._run, job)
                future.add_done_callback(partial(end, job))
                running += 1
            result = finished.get().result()
            running -= 1
            context.results[result.id] = result
            context.reporter.done(result.id, result.status, result.error)
            for job in dependents[result.id]:
                waiting[job.id] -= 1
                if not waiting[job.id]:
                    heapq.heappush(ready, ranks[job.id])

    def _time_ahead(
        self, jobs: Sequence[Job], dependents: Mapping[str, Sequence[Job]]
    ) -> dict[str, float]:
        """From each job's start to the end of its last dependent. A new job counts as longest."""
        ahead: dict[str, float] = {}
        for job in reversed(jobs):
            last = history.last_build(job, self._context.cache)
            after = max((ahead[other.id] for other in dependents[job.id]), default=0)
            ahead[job.id] = (last.seconds if last else math.inf) + after
        return ahead

    def _give_up(self, reason: str) -> None:
        self._given_up = self._given_up or reason
        process.stop_all()

    def _stopped(self, job: Job) -> JobResult:
        self._exit_codes.append(CubakeError.exit_code)
        return self._skipped(job, self._given_up)

    def _skipped(self, job: Job, reason: str) -> JobResult:
        result = entry_of(job, "skipped", error=reason)
        self._output.deliver(job, result, {})
        return result

    def _run(self, job: Job) -> JobResult:
        if self._given_up:
            return self._stopped(job)
        if missing := [
            dependency.id
            for dependency in job.dependencies
            if not self._context.results[dependency.id].artifacts
        ]:
            return self._skipped(job, f"it needs {missing[0]}, which was not built")
        runner = Runner(job, self._context, self._output, self._making)
        try:
            return runner.run()
        except Interrupted:
            if not self._given_up:
                raise
            return self._stopped(job)
        finally:
            if runner.error:
                self._exit_codes.append(runner.error.exit_code)
                if self._context.options.fail_fast:
                    self._give_up("another job failed first")
