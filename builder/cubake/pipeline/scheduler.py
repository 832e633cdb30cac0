"""Running a plan's jobs side by side, each once those that it needs are done."""

import queue
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from cubake import process
from cubake.errors import InputError, Interrupted
from cubake.pipeline.context import Context
from cubake.pipeline.output import Output
from cubake.pipeline.runner import Runner
from cubake.plan.job import Job
from cubake.plan.records import JobResult

_MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Outcome:
    results: list[JobResult]
    exit_code: int


class Scheduler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._output = Output(context.options.output, context.index_channel)
        self._exit_codes = [0]
        self._given_up = False

    def run(self, jobs: Sequence[Job]) -> Outcome:
        context, cores = self._context, self._context.budget.cores
        waiting = {job.id: len(job.needs) for job in jobs}
        dependents = defaultdict(list)
        for job in jobs:
            for need in job.needs:
                dependents[need.id].append(job)
        finished: queue.SimpleQueue[Future[JobResult]] = queue.SimpleQueue()
        # One more job than cores, so that a download or a check overlaps with the compiles.
        pool = ThreadPoolExecutor(1 if cores == 1 else min(cores + 1, _MOST_AT_ONCE))

        def start_if_ready(job: Job) -> None:
            if not waiting[job.id]:
                pool.submit(self._run, job).add_done_callback(finished.put)

        try:
            for job in jobs:
                start_if_ready(job)
            for _ in jobs:
                result = finished.get().result()
                context.results[result.id] = result
                context.watcher.done(result.id, result.status, result.error)
                for job in dependents[result.id]:
                    waiting[job.id] -= 1
                    start_if_ready(job)
        except BaseException:
            process.stop_all()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return Outcome([context.results[job.id] for job in jobs], max(self._exit_codes))

    def _run(self, job: Job) -> JobResult:
        stopped = JobResult(id=job.id, status="skipped", error="another job failed first")
        if self._given_up:
            return stopped
        if missing := [
            need.id for need in job.needs if not self._context.results[need.id].artifacts
        ]:
            result = JobResult(
                id=job.id, status="skipped", error=f"it needs {missing[0]}, which was not built"
            )
            if not (InputError.exit_code in self._exit_codes and self._output.has(job)):
                self._output.deliver(job, result, {})
            return result
        runner = Runner(job, self._context, self._output)
        try:
            return runner.run()
        except Interrupted:
            if not self._given_up:
                raise
            return stopped
        finally:
            if runner.error:
                self._exit_codes.append(runner.error.exit_code)
                if self._context.options.fail_fast:
                    self._given_up = True
                    process.stop_all()
