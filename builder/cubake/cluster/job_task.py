"""The Dask task that builds or finishes one job on a worker, with a `LocalWorker`."""

import pickle
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cubake import files, process
from cubake.build.inputs import JobInputs
from cubake.build.local_worker import LocalWorker
from cubake.build.sandboxes import work_folder
from cubake.build.worker import Outcome, failure_of
from cubake.cache.history import CompileHistory
from cubake.cluster import messages, transfer
from cubake.cluster.connection import POLL_SECONDS, Connection, Queue, cancelled_with_task
from cubake.cluster.messages import Began, BuildReply, BuildRequest, Chunk, Report, Wanted
from cubake.cluster.progress import ProgressSender
from cubake.cluster.step_task import DaskSteps
from cubake.cluster.worker_state import WorkerState, worker_state
from cubake.compile.slots import TimedSlots
from cubake.errors import Interrupted
from cubake.log import JobLog
from cubake.plan.secrets import secrets_of


def job_task(sender: dict[str, Any], run: bytes, request: bytes, queue: str) -> None:
    """Serve a `BuildRequest`, and report to the client through `queue`.

    The task leaves Dask's thread pool, since it mostly waits. Its compiles take compile slots.
    """
    connection = Connection.secede()
    with (
        suppress(Interrupted),
        worker_state(sender, run) as state,
        cancelled_with_task() as token,
        closing(Queue(connection, queue)) as reports,
    ):
        _JobTask(connection, state, token, reports).serve(messages.from_json(BuildRequest, request))


@dataclass(frozen=True)
class _JobTask:
    """One attempt at a request. It relies on no earlier task, so Dask can repeat it anywhere."""

    connection: Connection
    state: WorkerState
    token: process.CancelToken
    reports: Queue

    def serve(self, request: BuildRequest) -> None:
        job, machine, cache = request.inputs.job, self.state.machine, self.state.services.cache
        self._send(Began(machine.address, machine.name, time.time()))
        measured = CompileHistory.file_of(job, cache)
        if request.compile_history and not measured.exists():
            files.write_text(measured, request.compile_history)
        with tempfile.NamedTemporaryFile(dir=cache.subfolder("tmp")) as file:
            progress = ProgressSender(log_file := Path(file.name), self._send)
            log = JobLog(job.id, progress, log_file)
            log.hide(secrets_of(job))
            with progress.sending(self.token):
                try:
                    outcome = self._run(request, log)
                except Interrupted:
                    raise
                except Exception as error:
                    outcome = replace(request.built or Outcome(), error=failure_of(error, log))
            history = measured.read_text() if measured.exists() else ""
            self._send(messages.to_json(BuildReply(outcome, files.sha256(log_file), history)))

    def _run(self, request: BuildRequest, log: JobLog) -> Outcome:
        trees, job_slots = self.state.services.trees, self.state.job_slots
        for hash, sent in request.files.items():
            transfer.store(sent.folder, self._receive(sent.folder), trees)
            trees.register(hash, trees.path(sent.folder) / sent.name)
        if not job_slots.acquire(blocking=False):
            log.stage("waiting")
            while not job_slots.acquire(timeout=POLL_SECONDS):
                process.check_cancelled()
        try:
            if request.built:
                return self._finish(request.inputs, request.built, log)
            return self._build(request.inputs, log)
        finally:
            job_slots.release()

    def _build(self, inputs: JobInputs, log: JobLog) -> Outcome:
        """Build the job, and leave its work folder for the task that finishes it."""
        steps = DaskSteps(self.connection, self.state, self.token, log)
        slots = TimedSlots(self.state.services.compile_slots)
        worker = LocalWorker(replace(self.state.services, compile_slots=slots, step_executor=steps))
        try:
            outcome = worker.build(inputs, log)
        finally:
            worker.release(inputs.job, failed=True)
        own = {self.state.machine.name: slots.seconds}
        for name in sorted({*own, *steps.seconds}):
            seconds, count = own.get(name, 0) + sum(steps.seconds[name]), len(steps.seconds[name])
            log.write(f"compile time on worker {name}: {seconds:.2f} s, step tasks: {count}")
        return replace(outcome, machine=self.state.machine.name)

    def _finish(self, inputs: JobInputs, built: Outcome, log: JobLog) -> Outcome:
        """Finish the job and send its artifacts. A worker that lacks them builds them again."""
        services = self.state.services
        worker, work = LocalWorker(services), work_folder(inputs.job, services.cache)
        folder = worker.artifact_folder(inputs.job)
        while True:
            with services.cache.exclusive(work):
                if transfer.are_intact(folder, built.artifacts):
                    outcome = worker.finish(inputs, built, log)
                    if not (outcome.error or outcome.missing):
                        log.stage("fetching")
                        names = transfer.artifact_files(folder, outcome.artifacts)
                        for batch in transfer.batches(folder, names):
                            self._send(batch)
                        files.remove(work)
                    return outcome
            if (built := self._build(inputs, log)).error:
                return built

    def _receive(self, folder: str) -> Iterator[list[Chunk]]:
        with closing(Queue(self.connection, f"cubake-files-{secrets.token_hex(8)}")) as queue:
            self._send(Wanted(folder, queue.name))
            while True:
                for message in (arrived := queue.take_all()):
                    if not message:
                        return
                    yield pickle.loads(message)
                process.sleep(0 if arrived else POLL_SECONDS)

    def _send(self, report: Report) -> None:
        self.reports.put(messages.pack(self.state.machine.address, report))
