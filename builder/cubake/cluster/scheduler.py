"""A run whose jobs are planned, locked and delivered here, and made on a cluster."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.local_worker import Making
from cubake.build.scheduler import Outcome, Scheduler
from cubake.cluster.connection import Connection
from cubake.cluster.dask_worker import RemoteMaking
from cubake.cluster.machines import Workers
from cubake.errors import InputError
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.records.manifest import JobResult


def run_on_cluster(address: str, jobs: Sequence[Job], context: Context) -> Outcome:
    for job in jobs:
        _require_portable(job)
    # Whether this machine could make a sandbox says nothing of the workers.
    context.once("sandboxed", lambda: context.options.isolate)
    with (
        closing(Connection(address)) as connection,
        closing(Workers(connection, jobs, context)) as workers,
    ):
        return _ClusterScheduler(context, workers).run(jobs)


class _ClusterScheduler(Scheduler):
    def __init__(self, context: Context, workers: Workers) -> None:
        super().__init__(context)
        self._workers = workers

    def _places(self) -> int:
        # Twice as many, so that jobs which wait for one worker leave some for the others.
        return 2 * self._workers.places

    def _making(self, inputs: Inputs, context: Context, log: JobLog) -> Making:
        return RemoteMaking(inputs, context, log, workers=self._workers)

    def _run(self, job: Job) -> JobResult:
        try:
            return super()._run(job)
        finally:
            self._workers.forget(job)


def _require_portable(job: Job) -> None:
    if job.toolkit or job.installed_framework:
        option = "--toolkit" if job.toolkit else "--framework-from"
        message = f"{option} names files of this machine, which a cluster's workers lack"
        raise InputError(message, f"leave out {option} or --cluster")
    if Path(job.settings.image.containerfile or "").is_absolute():
        where = job.recipe.document.locate("image", "containerfile")
        raise InputError("cannot be absolute on a cluster", "give it relative to the recipe", where)
