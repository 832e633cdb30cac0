"""The cluster's workers as the client sees them: joining, taking jobs, and being lost."""

import contextlib
import math
import pickle
import secrets
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any

from cubake import __version__, host, process
from cubake.build.context import Context, jobs_at_once
from cubake.cluster import agent_launcher
from cubake.cluster.connection import Connection
from cubake.cluster.messages import LEASE, encode
from cubake.cluster.placement import Capacity, choose, count_kernels, kernels_of
from cubake.errors import CubakeError
from cubake.fingerprint import code_hash
from cubake.plan.job import Job

_PATIENCE = 20
"""Seconds to wait for an answer that takes no work, or for a lost worker's successor."""


class WorkerLost(Exception):
    """The worker, or its agent, is gone."""


class Worker(Capacity):
    def __init__(
        self, connection: Connection, address: str, name: str, cores: int, memory: int
    ) -> None:
        super().__init__(cores, memory)
        self.address, self.name, self.lost = address, name, False
        self._connection, self._run = connection, secrets.token_hex(8)
        self._begun: futures.Future[Any] | None = None
        self._mutex = threading.Lock()

    def ask(self, request: str, *arguments: object) -> Any:
        with self._mutex:
            self._begun = self._begun or self._connection.call(
                self.address, agent_launcher.begin, self._run
            )
        self._await(self._begun)
        if (content := self._await(self.tell(request, *arguments))) is None:
            raise WorkerLost
        answer, error = pickle.loads(content)
        if error:
            raise CubakeError(f"on worker {self.name}: {error}")
        return answer

    def tell(self, request: str, *arguments: object) -> futures.Future[Any]:
        content = encode((request, arguments))
        return self._connection.call(self.address, agent_launcher.ask, self._run, content)

    def dismiss(self) -> futures.Future[Any]:
        return self._connection.call(self.address, agent_launcher.end, self._run)

    def _await(self, call: futures.Future[Any]) -> Any:
        while not (self.lost or futures.wait([call], 0.1).done):
            process.check_stop()
        process.check_stop()
        if self.lost or call.cancelled() or call.exception():
            raise WorkerLost
        return call.result()


class Workers:
    def __init__(self, connection: Connection, jobs: Sequence[Job], context: Context) -> None:
        self._connection, self._context = connection, context
        self._workers: dict[str, Worker] = {}
        self._refused: dict[str, str] = {}
        self._unplaced = count_kernels(jobs)
        self._last_loss = -math.inf
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._survey()
        if not self._workers:
            reasons = "".join(f"\n{reason}" for reason in self._refused.values())
            hint = f"start `dask worker` where cubake {__version__} is installed"
            raise CubakeError(f"the cluster has no worker that can build{reasons}", hint)
        self._watch = threading.Thread(target=self._keep_watch, daemon=True)
        self._watch.start()

    @property
    def places(self) -> int:
        return sum(jobs_at_once(worker.cores) for worker in list(self._workers.values()))

    @contextlib.contextmanager
    def place(self, job: Job, memory: int) -> Iterator[Worker]:
        kernels = kernels_of(job)
        with self._changed:
            while not (
                worker := choose([*self._workers.values()], kernels, memory, self._unplaced)
            ):
                process.check_stop()
                if time.monotonic() - self._last_loss > _PATIENCE:
                    self._require_fit(memory)
                self._changed.wait(0.2)
            worker.running[job.id] = memory
            worker.kernels.add(kernels)
            self._unplaced.pop(kernels, None)
        try:
            yield worker
        except WorkerLost:
            self._lose(worker)
            raise
        finally:
            with self._changed:
                del worker.running[job.id]
                self._changed.notify_all()

    def forget(self, job: Job) -> None:
        """It has ended, perhaps with no worker, so none need be kept free for it."""
        with self._changed:
            self._unplaced[kernels := kernels_of(job)] -= 1
            if self._unplaced[kernels] <= 0:
                del self._unplaced[kernels]

    def close(self) -> None:
        self._closing.set()
        self._watch.join(2)
        futures.wait([worker.dismiss() for worker in list(self._workers.values())], 10)

    def _require_fit(self, memory: int) -> None:
        if not self._workers:
            raise CubakeError("the cluster has no worker left", "see the logs of Dask's processes")
        if memory > (most := max(worker.memory for worker in self._workers.values())):
            raise CubakeError(
                f"it fits no worker: a compile takes {memory / 2**30:.1f}G, "
                f"and the largest worker has {most / 2**30:.1f}G",
                "add a larger worker, or lower build.memory",
            )

    def _lose(self, worker: Worker) -> None:
        with self._changed:
            if worker.lost:
                return
            worker.lost, self._last_loss = True, time.monotonic()
            del self._workers[worker.address]
        worker.dismiss()  # in case only the connection to it failed

    def _keep_watch(self) -> None:
        renewed = time.monotonic()
        while not self._closing.wait(0.5):
            self._survey()
            if time.monotonic() - renewed > LEASE / 6:
                renewed = time.monotonic()
                for worker in list(self._workers.values()):
                    worker.tell("ping")

    def _survey(self) -> None:
        try:
            present = self._connection.workers().result(_PATIENCE)
        except Exception:  # with no scheduler, no worker can be reached
            present = []
        for worker in [w for w in list(self._workers.values()) if w.address not in present]:
            self._lose(worker)
        new = [a for a in present if a not in self._workers and a not in self._refused]
        calls = {
            address: self._connection.call(address, agent_launcher.describe) for address in new
        }
        futures.wait(calls.values(), _PATIENCE)
        for address, call in calls.items():
            if not call.done() or call.cancelled() or isinstance(call.exception(), OSError):
                continue  # it is going away, or is asked again next time
            facts = None if call.exception() else call.result()
            if reason := why_refused(facts):
                self._refused[address] = f"worker {address} is left out: {reason}"
                self._context.reporter.warn(self._refused[address])
            elif facts:
                self._admit(address, facts)

    def _admit(self, address: str, facts: dict[str, Any]) -> None:
        options = self._context.options
        cores = min(facts["cores"], options.cores or facts["cores"])
        memory = min(facts["memory"], options.memory or facts["memory"])
        with self._changed:
            self._workers[address] = Worker(self._connection, address, facts["name"], cores, memory)
            self._changed.notify_all()


def why_refused(facts: dict[str, Any] | None) -> str:
    if facts is None or facts["version"] != __version__:
        found = f"cubake {facts['version']}" if facts else "no cubake that can join a cluster"
        return f"it has {found}, and this is {__version__}"
    if facts.get("code") != code_hash():
        return f"its cubake {__version__} has other code than this one; install the same commit"
    if facts["platform"] != (own := f"{sys.platform} {host.machine()}"):
        return f"it is {facts['platform']}, and this machine is {own}"
    return ""
