"""The client's side of a cluster: submits each job as a Dask task, and follows it."""

import secrets
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cubake import __version__, files, process
from cubake.build.inputs import JobInputs
from cubake.build.job_slots import jobs_at_once
from cubake.build.services import Services
from cubake.build.worker import Outcome, failure_of
from cubake.cache.history import CompileHistory
from cubake.cluster import transfer
from cubake.cluster.connection import POLL_SECONDS, Connection, Queue, Task, TaskLost
from cubake.cluster.follower import Follower
from cubake.cluster.job_task import job_task
from cubake.cluster.machines import PATIENCE, Machine, Machines, identity
from cubake.cluster.messages import BuildRequest, Chunk, Run, SentFiles, to_json
from cubake.errors import CubakeError, InputError, Interrupted
from cubake.log import JobLog, Reporter
from cubake.plan.job import Job
from cubake.sources.local import content_digest, list_all
from cubake.spec.model import parse_size

_SUBMISSIONS = 3


class DaskWorker:
    """The `Worker` for a cluster. `connect` makes it.

    Each `build` and each `finish` is one task. Artifacts arrive in `scratch` as a job is finished.
    """

    def __init__(
        self, connection: Connection, services: Services, reporter: Reporter, scratch: Path
    ) -> None:
        self._connection, self._services = connection, services
        self._reporter, self._scratch = reporter, scratch
        self._run = to_json(Run(secrets.token_hex(8), services.options))
        self._machines = Machines(connection, services.options, reporter.warn)
        self._folders: dict[str, tuple[Path, Sequence[str]]] = {}
        self._addresses: dict[str, str] = {}
        self._homes: defaultdict[Hashable, set[str]] = defaultdict(set)
        self._mutex = threading.Lock()
        if not self._machines.fitting():
            reasons = "".join(f"\n{reason}" for reason in self._machines.refused.values())
            hint = f"start `dask worker` where cubake {__version__} is installed"
            raise CubakeError(f"the cluster has no worker that can build{reasons}", hint)

    def job_limit(self) -> int:
        with suppress(CubakeError):  # each job reports a lost scheduler for itself
            return sum(jobs_at_once(machine.cores) for machine in self._machines.fitting())
        return 0

    def enqueue(self, job: Job) -> None:
        """Do nothing: a job becomes a task once its inputs are known."""

    def build(self, inputs: JobInputs, log: JobLog) -> Outcome:
        return self._ask(inputs, None, log)

    def finish(self, inputs: JobInputs, built: Outcome, log: JobLog) -> Outcome:
        return self._ask(inputs, built, log)

    def artifact_folder(self, job: Job) -> Path:
        return self._scratch / job.slug

    def release(self, job: Job, *, failed: bool) -> None:
        with self._mutex:
            self._addresses.pop(job.id, None)
        files.remove(self.artifact_folder(job))

    def _ask(self, inputs: JobInputs, built: Outcome | None, log: JobLog) -> Outcome:
        """Dask repeats a lost worker's task. This repeats one that Dask has no worker for."""
        try:
            for _ in range(_SUBMISSIONS):
                try:
                    return self._submit(inputs, built, log)
                except TaskLost as lost:
                    log.warn(reason := f"the task of {inputs.job.id} could not run: {lost}")
            raise CubakeError(reason, "install the same cubake for the scheduler and each worker")
        except Interrupted:
            raise
        except (CubakeError, OSError) as error:
            return replace(built or Outcome(), error=failure_of(error, log))

    def _submit(self, inputs: JobInputs, built: Outcome | None, log: JobLog) -> Outcome:
        job, connection, folder = inputs.job, self._connection, self.artifact_folder(inputs.job)
        measured = CompileHistory.file_of(job, self._services.cache)
        history = measured.read_text() if measured.exists() else ""
        request = to_json(BuildRequest(inputs, built, self._offer_inputs(inputs), history))
        # The largest compile that was ever measured, or else what the recipe expects.
        memory = CompileHistory(measured).estimate("", 0).memory
        if not memory and job.engine != "none":
            memory = parse_size(job.settings.build.memory)
        fitting = self._require_fit(0 if built else memory)
        address, loose = self._prefer(job, fitting), self._machines.are_all(fitting)
        with (
            closing(Queue(connection, f"cubake-job-{secrets.token_hex(8)}")) as reports,
            closing(Follower(connection, self._read, folder, log, self._reporter)) as follower,
            connection.task(
                ("cubake-finish" if built else "cubake-build", job.id),
                job_task,
                *(identity(), self._run, request, reports.name),
                workers=[address],
                loose=loose,
            ) as task,
        ):
            self._follow(task, reports, follower, None if loose else address)
        if not (follower.began and (reply := follower.reply)):
            raise TaskLost("its worker stopped")
        self._addresses[job.id] = follower.began.address
        if reply.compile_history:
            files.write_text(measured, reply.compile_history)
        outcome = reply.outcome
        is_final = built and not (outcome.error or outcome.missing)
        if is_final and not transfer.are_intact(folder, outcome.artifacts):
            message = "an artifact changed on its way from the worker"
            raise CubakeError(message, "run the command again")
        started = outcome.started and outcome.started + follower.clock_offset
        error = outcome.error and replace(outcome.error, has_saved_sandbox=False)
        return replace(outcome, started=built.started if built else started, error=error)

    def _follow(self, task: Task, reports: Queue, follower: Follower, only: str | None) -> None:
        """Serve the task until it ends. `only` is the worker that it is bound to, if any."""
        began = time.monotonic()
        while not task.has_ended:
            if not follower.advance(reports):
                process.sleep(min(POLL_SECONDS + (time.monotonic() - began) / 100, 0.2))
            self._require_fit(0)
            if only and self._machines.are_gone([only]):
                raise TaskLost("its worker was lost")
        follower.advance(reports)
        task.result()

    def _require_fit(self, memory: int) -> list[Machine]:
        deadline = time.monotonic() + PATIENCE
        while not (machines := self._machines.fitting()):
            if time.monotonic() > deadline:
                hint = "see the logs of Dask's processes"
                raise CubakeError("the cluster has no worker left", hint)
            process.sleep(POLL_SECONDS)
        if memory > (most := max(machine.memory for machine in machines)):
            raise CubakeError(
                f"it fits no worker: a compile takes {memory / 2**30:.1f}G, "
                f"and the largest worker has {most / 2**30:.1f}G",
                "add a larger worker, or lower build.memory",
            )
        return [machine for machine in machines if memory <= machine.memory]

    def _prefer(self, job: Job, fitting: Sequence[Machine]) -> str:
        """Return the address of the worker that has the job's work folder, or is to have it."""
        with self._mutex:
            if self._addresses.get(job.id) not in [machine.address for machine in fitting]:
                homes = self._homes[job.kernel_group]
                address = preferred(fitting, Counter(self._addresses.values()), homes)
                self._addresses[job.id] = address
                homes.add(address)
            return self._addresses[job.id]

    def _offer_inputs(self, inputs: JobInputs) -> dict[str, SentFiles]:
        """Make each set of files that the inputs name by hash available to the workers."""
        trees, base = self._services.trees, inputs.base_image
        hashes = [tree.content_hash for tree in inputs.sources]
        hashes += [download.content_hash for download in inputs.downloads]
        if base and base.is_local:
            hashes.append(base.digest)
        offered = {hash: self._offer(trees.path(hash)) for hash in hashes}
        for dependency in inputs.all_dependencies:
            folder = trees.path(dependency.files_hash)
            names = transfer.artifact_files(folder, dependency.artifacts)
            offered[dependency.files_hash] = self._offer(folder, names)
        return offered

    def _offer(self, path: Path, only: Sequence[str] = ()) -> SentFiles:
        def describe() -> SentFiles:
            root, file = (path.parent, path.name) if path.is_file() else (path, "")
            names = [file] if file else only or list_all(root, ())
            self._folders[key := content_digest(root, names)] = root, names
            return SentFiles(key, file)

        return self._services.memo.get(("offered", path), describe)

    def _read(self, key: str) -> Iterator[list[Chunk]]:
        return transfer.batches(*self._folders[key])


def preferred(machines: Sequence[Machine], jobs: Mapping[str, int], homes: Collection[str]) -> str:
    """Return the address for a job, given each machine's `jobs` and the `homes` of its kernels.

    Dask counts a task that has left the thread pool as no load, so it would not spread jobs. A
    second home compiles the kernels again, which is worth it only if it would have no job at all.
    """

    def rank(machine: Machine) -> tuple[bool, bool, bool, float]:
        count, is_home = jobs.get(machine.address, 0), machine.address in homes
        has_room = count < jobs_at_once(machine.cores)
        return not (is_home and has_room), count > 0, not is_home, count / machine.cores

    return min(machines, key=rank).address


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
        closing(Connection.open(address)) as connection,
        tempfile.TemporaryDirectory(dir=services.cache.subfolder("tmp")) as scratch,
    ):
        yield DaskWorker(connection, services, reporter, Path(scratch))
