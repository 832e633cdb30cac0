"""Running a plan's jobs side by side."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from cubake import process
from cubake.errors import Interrupted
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


def build_all(jobs: Sequence[Job], context: Context) -> Outcome:
    output = Output(context.options.output)
    codes = [0]
    give_up = threading.Event()

    def run(job: Job) -> JobResult:
        result = JobResult(id=job.id, status="skipped", error="another job failed first")
        if not give_up.is_set():
            runner = Runner(job, context, output)
            try:
                result = runner.run()
            except Interrupted:
                if not give_up.is_set():
                    raise
            if runner.error:
                codes.append(runner.error.exit_code)
                if context.options.fail_fast:
                    give_up.set()
                    process.stop_all()
        context.watcher.done(job.id, result.status, result.error)
        return result

    # One more job than cores, so that a download or a check overlaps with the compiles.
    cores = context.budget.cores
    pool = ThreadPoolExecutor(1 if cores == 1 else min(cores + 1, _MOST_AT_ONCE))
    try:
        return Outcome(list(pool.map(run, jobs)), max(codes))
    except BaseException:
        process.stop_all()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
