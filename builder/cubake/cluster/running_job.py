"""Follows one job on a cluster's worker, so that the client can ask how it is going."""

import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from cubake import files
from cubake.build.services import Services
from cubake.build.worker import Outcome, failure_of
from cubake.cache.history import CompileHistory
from cubake.cluster.messages import CHUNK, BuildReply, WorkerUpdate, to_json
from cubake.log import JobLog, Reporter
from cubake.plan.job import Job
from cubake.plan.secrets import secrets_of


class RunningJob(Reporter):
    """Runs one step of a job on a thread, and keeps its log and events until they are fetched."""

    def __init__(
        self, job: Job, step: Callable[[JobLog], Outcome], services: Services, log_file: Path
    ) -> None:
        self.job = job
        self._log_file, self._sent = log_file, 0
        self._events: deque[tuple[str, str]] = deque()
        self._detail = ""
        self._reply: BuildReply | None = None
        log = JobLog(job.id, self, log_file)
        log.hide(secrets_of(job))
        self._thread = threading.Thread(target=self._run, args=[step, log, services], daemon=True)
        self._thread.start()

    def stage(self, job_id: str, name: str) -> None:
        self._events.append(("stage", name))

    def detail(self, job_id: str, text: str) -> None:
        self._detail = text[:200]

    def warn(self, text: str) -> None:
        self._events.append(("warn", text))

    def update(self) -> WorkerUpdate:
        reply = self._reply  # it is read first: once there is one, the log is complete
        with self._log_file.open("rb") as stream:
            stream.seek(self._sent)
            log = stream.read(CHUNK)
        self._sent += len(log)
        events = [self._events.popleft() for _ in range(len(self._events))]
        detail, self._detail = self._detail, ""
        answer = to_json(reply) if reply and len(log) < CHUNK else None
        return WorkerUpdate(log, [*events, ("detail", detail)], answer)

    def wait(self) -> None:
        self._thread.join()

    def _run(self, step: Callable[[JobLog], Outcome], log: JobLog, services: Services) -> None:
        try:
            with services.cancel.applied():
                outcome = step(log)
        except Exception as error:
            outcome = Outcome(error=failure_of(error, log))
        measured = CompileHistory.file_of(self.job, services.cache)
        history = measured.read_text() if measured.exists() else ""
        self._reply = BuildReply(outcome, files.sha256(self._log_file), history)
