"""Keeps track of a cluster's workers as they join, take jobs and are lost.

The code calls each Dask worker a machine, to tell it from cubake's own `Worker`.
"""

import math
import pickle
import secrets
import sys
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from dataclasses import replace
from typing import Any

from cubake import __version__, host, process
from cubake.build.job_slots import jobs_at_once
from cubake.build.options import BuildOptions
from cubake.cluster import agent_launcher
from cubake.cluster.connection import Connection
from cubake.cluster.messages import LEASE, to_json
from cubake.cluster.placement import Capacity, choose, count_kernels
from cubake.errors import CubakeError
from cubake.fingerprint import code_hash
from cubake.log import Reporter
from cubake.plan.job import Job

_PATIENCE = 20
"""Seconds to wait for an answer that takes no work, or for a lost worker's successor."""


class WorkerLost(Exception):
    """A machine, or the agent on it, no longer answers."""


class Machine(Capacity):
    """One Dask worker, and the means to send requests to this run's agent on it."""

    def __init__(
        self, connection: Connection, address: str, name: str, options: BuildOptions
    ) -> None:
        super().__init__(options.cores or 1, options.memory or 0)
        self._options = to_json(options)
        self.address, self.name, self.lost = address, name, False
        self._connection, self._run = connection, secrets.token_hex(8)
        self._begun: futures.Future[Any] | None = None
        self._mutex = threading.Lock()

    def ask(self, request: str, *arguments: object) -> Any:
        """Call a method of the agent, starting that if need be, and return its answer."""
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
        """Call a method of the agent without waiting for it."""
        content = pickle.dumps((self._options, request, arguments))
        return self._connection.call(self.address, agent_launcher.ask, self._run, content)

    def dismiss(self) -> futures.Future[Any]:
        """End the agent. Every request that is waiting for it raises `WorkerLost`."""
        self.lost = True
        return self._connection.call(self.address, agent_launcher.end, self._run)

    def _await(self, call: futures.Future[Any]) -> Any:
        while not (self.lost or futures.wait([call], 0.1).done):
            process.check_cancelled()
        process.check_cancelled()
        if self.lost or call.cancelled() or call.exception():
            raise WorkerLost
        return call.result()


class Machines:
    """The machines that can build for this run. A thread looks for new and lost ones.

    `connect` makes it, and `DaskWorker` asks it where each job is to go.
    """

    def __init__(
        self, connection: Connection, jobs: Sequence[Job], options: BuildOptions, reporter: Reporter
    ) -> None:
        self._connection, self._options, self._reporter = connection, options, reporter
        self._machines: dict[str, Machine] = {}
        self._refused: dict[str, str] = {}
        self._unplaced = count_kernels(jobs)
        self._last_loss = -math.inf
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._refresh()
        if not self._machines:
            reasons = "".join(f"\n{reason}" for reason in self._refused.values())
            hint = f"start `dask worker` where cubake {__version__} is installed"
            raise CubakeError(f"the cluster has no worker that can build{reasons}", hint)
        self._watch = threading.Thread(target=self._keep_watch, daemon=True)
        self._watch.start()

    @property
    def job_slots(self) -> int:
        return sum(jobs_at_once(machine.cores) for machine in list(self._machines.values()))

    def place(self, job: Job, memory: int) -> Machine:
        """Wait for a machine with room for a compile of `memory` bytes, until `vacate`."""
        kernels = job.kernel_group
        with self._changed:
            while not (
                machine := choose([*self._machines.values()], kernels, memory, self._unplaced)
            ):
                process.check_cancelled()
                if time.monotonic() - self._last_loss > _PATIENCE:
                    self._require_fit(memory)
                self._changed.wait(0.2)
            machine.take(job.id, kernels, memory)
            self._unplaced.pop(kernels, None)
        return machine

    def vacate(self, machine: Machine, job: Job) -> None:
        with self._changed:
            machine.drop(job.id)
            self._changed.notify_all()

    def forget(self, job: Job) -> None:
        """Note that a job has ended, perhaps unplaced, so that no machine is kept free for it."""
        with self._changed:
            self._unplaced[kernels := job.kernel_group] -= 1
            if self._unplaced[kernels] <= 0:
                del self._unplaced[kernels]

    def close(self) -> None:
        self._closing.set()
        self._watch.join(2)
        futures.wait([machine.dismiss() for machine in list(self._machines.values())], 10)

    def _require_fit(self, memory: int) -> None:
        if not self._machines:
            raise CubakeError("the cluster has no worker left", "see the logs of Dask's processes")
        if memory > (most := max(machine.memory for machine in self._machines.values())):
            raise CubakeError(
                f"it fits no worker: a compile takes {memory / 2**30:.1f}G, "
                f"and the largest worker has {most / 2**30:.1f}G",
                "add a larger worker, or lower build.memory",
            )

    def lose(self, machine: Machine) -> None:
        with self._changed:
            if self._machines.get(machine.address) is not machine:
                return
            self._last_loss = time.monotonic()
            del self._machines[machine.address]
        machine.dismiss()  # in case only the connection to it failed

    def _keep_watch(self) -> None:
        renewed = time.monotonic()
        while not self._closing.wait(0.5):
            self._refresh()
            if time.monotonic() - renewed > LEASE / 6:
                renewed = time.monotonic()
                for machine in list(self._machines.values()):
                    machine.tell("ping")

    def _refresh(self) -> None:
        try:
            present = self._connection.workers().result(_PATIENCE)
        except Exception:  # with no scheduler, no worker can be reached
            present = []
        for machine in [w for w in list(self._machines.values()) if w.address not in present]:
            self.lose(machine)
        new = [a for a in present if a not in self._machines and a not in self._refused]
        calls = {
            address: self._connection.call(address, agent_launcher.describe) for address in new
        }
        futures.wait(calls.values(), _PATIENCE)
        for address, call in calls.items():
            if not call.done() or call.cancelled() or isinstance(call.exception(), OSError):
                continue  # it is going away, or is asked again next time
            description = None if call.exception() else call.result()
            if reason := why_refused(description):
                self._refused[address] = f"worker {address} is left out: {reason}"
                self._reporter.warn(self._refused[address])
            elif description:
                self._admit(address, description)

    def _admit(self, address: str, description: dict[str, Any]) -> None:
        options = self._options
        cores = min(description["cores"], options.cores or description["cores"])
        memory = min(description["memory"], options.memory or description["memory"])
        with self._changed:
            self._machines[address] = Machine(
                self._connection,
                address,
                description["name"],
                replace(options, cores=cores, memory=memory),
            )
            self._changed.notify_all()


def why_refused(description: dict[str, Any] | None) -> str:
    """Return why a machine that describes itself so cannot build, or else an empty string."""
    if description is None or description["version"] != __version__:
        found = (
            f"cubake {description['version']}"
            if description
            else "no cubake that can join a cluster"
        )
        return f"it has {found}, and this is {__version__}"
    if description.get("code") != code_hash():
        return f"its cubake {__version__} has other code than this one; install the same commit"
    if description["platform"] != (own := f"{sys.platform} {host.machine()}"):
        return f"it is {description['platform']}, and this machine is {own}"
    return ""
