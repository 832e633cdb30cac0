"""Runs a plan's jobs side by side. The slowest start first, each once its dependencies are done."""

import heapq
import math
import queue
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from cubake.build.run_job import BuildRun, FinishedJob, run_job, skip_job
from cubake.cache import history
from cubake.errors import CubakeError, Interrupted
from cubake.plan.job import Job
from cubake.records.manifest import JobResult

_WAITING_JOBS = 2
"""How many jobs beyond the worker's limit are started, so that they download while they wait."""


class Scheduler:
    """Gives each job of one run a thread that calls `run_job`, and cancels the run when told to.

    With `fail_fast` the first failure cancels the run, and so does the end of `time_budget`. The
    jobs that have not finished by then are recorded as skipped.
    """

    def __init__(
        self, run: BuildRun, *, time_budget: float | None = None, fail_fast: bool = False
    ) -> None:
        self._run, self._time_budget, self._fail_fast = run, time_budget, fail_fast
        self._results: dict[str, JobResult] = {}
        self._stop_reason = ""

    def run(self, jobs: Sequence[Job]) -> list[FinishedJob]:
        """Run `jobs`, in which each comes after its dependencies, and return them in that order."""
        pool = ThreadPoolExecutor(max(len(jobs), 1))  # it starts only the threads that are used
        reason = "the time budget ran out; the next run goes on from the cache"
        timer = threading.Timer(self._time_budget or 0, self._stop, [reason])
        try:
            if self._time_budget:
                timer.start()
            finished = self._run_all(jobs, pool)
        except BaseException:
            self._run.services.cancel.cancel()
            raise
        finally:
            timer.cancel()
            pool.shutdown(cancel_futures=True)
        return [finished[job.id] for job in jobs]

    def _run_all(self, jobs: Sequence[Job], pool: ThreadPoolExecutor) -> dict[str, FinishedJob]:
        worker = self._run.worker
        waiting_for = {job.id: len(job.dependencies) for job in jobs}
        dependents = defaultdict(list)
        for job in jobs:
            for dependency in job.dependencies:
                dependents[dependency.id].append(job)
        remaining = self._critical_paths(jobs, dependents)
        ranks = {job.id: (-remaining[job.id], number) for number, job in enumerate(jobs)}
        ready = sorted(ranks[job.id] for job in jobs if not job.dependencies)
        done: queue.SimpleQueue[Future[FinishedJob]] = queue.SimpleQueue()
        finished, running = {}, 0
        for _ in jobs:
            while ready and running < worker.job_limit() + _WAITING_JOBS:
                job = jobs[heapq.heappop(ready)[1]]
                worker.enqueue(job)  # here, so that jobs get their slots in this order
                pool.submit(self._run_and_release, job).add_done_callback(done.put)
                running += 1
            ended = done.get().result()
            result, running = ended.result, running - 1
            finished[result.id], self._results[result.id] = ended, result
            self._run.reporter.done(result.id, result.status, result.error)
            for job in dependents[result.id]:
                waiting_for[job.id] -= 1
                if not waiting_for[job.id]:
                    heapq.heappush(ready, ranks[job.id])
        return finished

    def _critical_paths(
        self, jobs: Sequence[Job], dependents: Mapping[str, Sequence[Job]]
    ) -> dict[str, float]:
        """Estimate the seconds from each job's start to the end of its last dependent.

        A job that has never been built counts as the slowest.
        """
        seconds: dict[str, float] = {}
        for job in reversed(jobs):
            last = history.last_build(job, self._run.services.cache)
            after = max((seconds[other.id] for other in dependents[job.id]), default=0)
            seconds[job.id] = (last.seconds if last else math.inf) + after
        return seconds

    def _stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason
        self._run.services.cancel.cancel()

    def _run_and_release(self, job: Job) -> FinishedJob:
        ended = None
        try:
            ended = self._run_one(job)
            if ended.result.status == "failed" and self._fail_fast:
                self._stop("another job failed first")
            return ended
        finally:
            self._run.worker.release(job, failed=not (ended and ended.result.artifacts))

    def _run_one(self, job: Job) -> FinishedJob:
        if not self._stop_reason:
            for dependency in job.dependencies:
                if not self._results[dependency.id].artifacts:
                    reason = f"it needs {dependency.id}, which was not built"
                    return FinishedJob(skip_job(job, reason, self._run))
            try:
                with self._run.services.cancel.applied():
                    return run_job(job, self._results, self._run)
            except Interrupted:
                if not self._stop_reason:
                    raise
        return FinishedJob(skip_job(job, self._stop_reason, self._run), CubakeError.exit_code)
