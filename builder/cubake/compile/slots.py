"""One budget of cores and memory for all compiles, which ask for their turn over a socket."""

import heapq
import itertools
import json
import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cubake.cache.history import CompileCost, CompileHistory
from cubake.compile.server import listening


class CompileSlots:
    def __init__(self, cores: int, memory: int) -> None:
        self.cores = cores
        self._memory = memory
        self._free_cores, self._free_memory = cores, memory
        self._queue: list[tuple[float, int]] = []
        self._arrivals = itertools.count()
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, threads: int, memory: int, seconds: float = math.inf) -> Iterator[int]:
        """Wait for room, longest first, and give the threads granted. 0 asks for all."""
        threads = max(1, min(threads or self.cores, self.cores, self._memory // memory))
        memory = min(memory * threads, self._memory)  # what can never fit runs alone
        with self._changed:
            ticket = -seconds, next(self._arrivals)
            heapq.heappush(self._queue, ticket)
            self._changed.wait_for(
                lambda: (
                    self._queue[0] is ticket
                    and threads <= self._free_cores
                    and memory <= self._free_memory
                )
            )
            heapq.heappop(self._queue)
            self._spend(threads, memory)
        try:
            yield threads
        finally:
            with self._changed:
                self._spend(-threads, -memory)

    def _spend(self, cores: int, memory: int) -> None:
        self._free_cores -= cores
        self._free_memory -= memory
        self._changed.notify_all()


@contextmanager
def serve(budget: CompileSlots, path: Path, costs: CompileHistory, assumed: int) -> Iterator[None]:
    """Give turns at `path`. A turn lasts until its connection closes, so a crash frees it.

    `assumed` is the memory of a compile that `costs` has not measured.
    """

    def attend(connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError):
            request = json.loads(lines.readline(4096))
            expected = costs.estimate(name := str(request["name"]), assumed)
            with budget.turn(request["threads"], expected.memory, expected.seconds) as threads:
                # A thread that only preprocesses is brief and small, so it is not counted.
                given = min(budget.cores, 2) if request.get("overlap") else threads
                connection.sendall(b"%d\n" % given)
                start, peak = time.monotonic(), max(int(lines.readline(32) or 0), 0)
                seconds = (time.monotonic() - start) * threads
                cost = CompileCost(memory=peak, seconds=seconds, assumed=assumed)
                costs.record(name, cost if peak else None)

    try:
        with listening(path, attend, "compile slots"):
            yield
    finally:
        costs.save()
