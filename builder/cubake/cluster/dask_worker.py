"""The client's side of a cluster: sends a job's inputs, follows it, and fetches its artifacts."""

import hashlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from cubake import files
from cubake.build.inputs import JobInputs
from cubake.build.memo import Memo
from cubake.build.services import Services
from cubake.build.worker import Failure, Outcome, failure_of
from cubake.cache.history import CompileHistory
from cubake.cluster import transfer
from cubake.cluster.connection import Connection
from cubake.cluster.machines import Machine, Machines, WorkerLost
from cubake.cluster.messages import (
    CHUNK,
    BuildReply,
    BuildRequest,
    SentFiles,
    WorkerUpdate,
    from_json,
    to_json,
)
from cubake.dist.write import image_parts
from cubake.errors import CubakeError, InputError, Interrupted
from cubake.log import JobLog, Reporter
from cubake.plan import images
from cubake.plan.job import Job
from cubake.sources.local import content_digest, list_all
from cubake.spec.model import parse_size

_ATTEMPTS = 3
"""A job that kills its worker must not go on to kill them all."""
_NAME = r"\w[\w.+!-]*"
_ARTIFACT = re.compile(
    rf"wheelhouse/{_NAME}\.(whl|tar\.gz)|conda/[\w-]+/{_NAME}\.(conda|tar\.bz2)"
    rf"|{images.BLOBS}/[0-9a-f]{{64}}"
)


class DaskWorker:
    """The `Worker` for a cluster. `connect` makes it.

    A job stays on one machine from its first `build` until its `release`. If that machine is lost,
    the job is built again on another. Artifacts are fetched into `scratch` when it is finished.
    """

    def __init__(self, machines: Machines, services: Services, scratch: Path) -> None:
        self._machines, self._services, self._scratch = machines, services, scratch
        self._placed: dict[str, Machine] = {}
        self._memo = Memo()

    def job_limit(self) -> int:
        # Twice as many, so that jobs which wait for one machine leave some for the others.
        return 2 * self._machines.job_slots

    def enqueue(self, job: Job) -> None:
        """Do nothing: a job is given a machine when it is built."""

    def build(self, inputs: JobInputs, log: JobLog) -> Outcome:
        return self._retrying(inputs.job, Outcome(), log, lambda: self._build(inputs, log))

    def finish(self, inputs: JobInputs, built: Outcome, log: JobLog) -> Outcome:
        def step() -> Outcome:
            here = built if inputs.job.id in self._placed else self._build(inputs, log)
            if here.error:
                return here
            outcome = self._run(inputs, here, log)
            if not (outcome.error or outcome.missing):
                self._fetch_artifacts(inputs.job, outcome, log)
            return outcome

        return self._retrying(inputs.job, built, log, step)

    def artifact_folder(self, job: Job) -> Path:
        return self._scratch / job.slug

    def release(self, job: Job, *, failed: bool) -> None:
        if machine := self._placed.pop(job.id, None):
            machine.tell("release", job.id, failed)
            self._machines.vacate(machine, job)
        self._machines.forget(job)
        files.remove(self.artifact_folder(job))

    def _retrying(
        self, job: Job, so_far: Outcome, log: JobLog, step: Callable[[], Outcome]
    ) -> Outcome:
        for _ in range(_ATTEMPTS):
            try:
                return step()
            except WorkerLost:
                machine = self._placed.pop(job.id)
                self._machines.lose(machine)
                self._machines.vacate(machine, job)
                log.warn(f"worker {machine.name} was lost while it ran {job.id}")
            except Interrupted:
                raise
            except (CubakeError, OSError) as error:
                return replace(so_far, error=failure_of(error, log))
        hint = "see Dask's logs, and whether the job runs its workers out of memory"
        return replace(so_far, error=Failure(f"{_ATTEMPTS} workers were lost running it", hint))

    def _build(self, inputs: JobInputs, log: JobLog) -> Outcome:
        job = inputs.job
        if job.id not in self._placed:
            # The largest compile that was ever measured, or else what the recipe expects.
            memory = CompileHistory(self._history_file(job)).estimate("", 0).memory
            if not memory and job.engine != "none":
                memory = parse_size(job.settings.build.memory)
            log.stage("waiting")
            self._placed[job.id] = self._machines.place(job, memory)
        log.stage(f"sending to {self._placed[job.id].name}")
        started = time.time()  # by this machine's clock, like all times in the manifest
        return replace(self._run(inputs, None, log), started=started)

    def _run(self, inputs: JobInputs, built: Outcome | None, log: JobLog) -> Outcome:
        job, machine = inputs.job, self._placed[inputs.job.id]
        measured = self._history_file(job)
        history = measured.read_text() if measured.exists() else ""
        request = BuildRequest(inputs, built, self._send_inputs(machine, inputs), history)
        machine.ask("start", to_json(request))
        reply = _follow(machine, job, log)
        if reply.compile_history:
            files.write_text(measured, reply.compile_history)
        error = reply.outcome.error and replace(reply.outcome.error, has_saved_sandbox=False)
        return replace(reply.outcome, machine=machine.name, error=error)

    def _history_file(self, job: Job) -> Path:
        return CompileHistory.file_of(job, self._services.cache)

    def _send_inputs(self, machine: Machine, inputs: JobInputs) -> dict[str, SentFiles]:
        """Send each set of files that the inputs name by hash."""
        trees, base = self._services.trees, inputs.base_image
        hashes = [tree.content_hash for tree in inputs.sources]
        hashes += [download.content_hash for download in inputs.downloads]
        if base and base.is_local:
            hashes.append(base.digest)
        sent = {hash: self._send(machine, trees.path(hash)) for hash in hashes}
        for dependency in inputs.all_dependencies:
            folder = trees.path(dependency.files_hash)
            made = {artifact.path: folder / artifact.path for artifact in dependency.artifacts}
            names = sorted(made | image_parts(made))
            sent[dependency.files_hash] = self._send(machine, folder, names)
        return sent

    def _send(self, machine: Machine, path: Path, only: Sequence[str] = ()) -> SentFiles:
        """Send a file or a folder, unless the machine has it."""
        root, file = (path.parent, path.name) if path.is_file() else (path, "")

        def describe() -> tuple[Sequence[str], str]:
            names = [file] if file else only or list_all(root, ())
            return names, content_digest(root, names)

        def send() -> None:
            if not machine.ask("has", key):
                for batch in transfer.batches(root, names):
                    machine.ask("add", key, batch)
                machine.ask("has", key)

        names, key = self._memo.get(path, describe)
        self._memo.get((machine, key), send)
        return SentFiles(key, file)

    def _fetch_artifacts(self, job: Job, outcome: Outcome, log: JobLog) -> None:
        log.stage("fetching")
        machine, folder = self._placed[job.id], self.artifact_folder(job)

        def fetch(path: str, sha256: str) -> Path:
            return fetch_file(
                lambda at: machine.ask("read", job.id, path, at), folder, path, sha256
            )

        made = {a.path: fetch(a.path, a.sha256) for a in outcome.artifacts}
        for path, blob in image_parts(made).items():
            fetch(path, blob.name)


@contextmanager
def connect(
    address: str, jobs: Sequence[Job], services: Services, reporter: Reporter
) -> Iterator[DaskWorker]:
    """Connect to the Dask scheduler at `address`, to build `jobs`."""
    for job in jobs:
        if job.toolkit or job.installed_framework:
            option = "--toolkit" if job.toolkit else "--framework-from"
            message = f"{option} names files of this machine, which a cluster's workers lack"
            raise InputError(message, f"leave out {option} or --cluster")
    with (
        closing(Connection(address)) as connection,
        closing(Machines(connection, jobs, services.options, reporter)) as machines,
        tempfile.TemporaryDirectory(dir=services.cache.subfolder("tmp")) as scratch,
    ):
        yield DaskWorker(machines, services, Path(scratch))


def fetch_file(read: Callable[[int], bytes], folder: Path, path: str, sha256: str) -> Path:
    """Save a worker's artifact, of which `read` gives the chunk at an offset, and check it."""
    if not _ARTIFACT.fullmatch(path):
        raise CubakeError(f"a worker offers {path!r}, which is no artifact's path")
    with files.atomic(folder / path) as partial:
        with partial.open("wb") as stream:
            while stream.write(read(stream.tell())) == CHUNK:
                pass
        _require_hash(path, files.sha256(partial), sha256)
    return folder / path


def _follow(machine: Machine, job: Job, log: JobLog) -> BuildReply:
    """Pass the job's log and events on until its step ends."""
    received, began = hashlib.sha256(), time.monotonic()
    while True:
        update: WorkerUpdate = machine.ask("update", job.id)
        received.update(update.log)
        log.forward(update.log, update.events)
        if update.reply:
            reply = from_json(BuildReply, update.reply)
            _require_hash("the log", received.hexdigest(), reply.log_sha256)
            return reply
        if len(update.log) < CHUNK:
            time.sleep(min(0.05 + (time.monotonic() - began) / 100, 1))


def _require_hash(what: str, found: str, wanted: str) -> None:
    if found != wanted:
        raise CubakeError(f"{what} changed on its way from the worker", "run the command again")
