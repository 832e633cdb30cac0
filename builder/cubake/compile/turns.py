"""One budget of cores and memory for all compiles, which ask for their turn over a socket."""

import json
import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Budget:
    def __init__(self, cores: int, memory: int) -> None:
        self.cores = cores
        self._memory = memory
        self._free_cores, self._free_memory = cores, memory
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, threads: int, memory: int) -> Iterator[int]:
        """Wait for room, first come first served, and give the threads granted. 0 asks for all."""
        threads = max(1, min(threads or self.cores, self.cores, self._memory // memory))
        memory = min(memory * threads, self._memory)  # what can never fit runs alone
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(
                lambda: (
                    self._queue[0] is ticket
                    and threads <= self._free_cores
                    and memory <= self._free_memory
                )
            )
            self._queue.popleft()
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
def serve(budget: Budget, path: Path, memory: int) -> Iterator[None]:
    """Give turns at `path`. A turn lasts until its connection closes, so a crash frees it."""

    def attend(connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError):
            request = json.loads(lines.readline(4096))
            with budget.turn(request["threads"], memory) as threads:
                connection.sendall(b"%d\n" % threads)
                lines.read(1)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=attend, args=[listener.accept()[0]], daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(256)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
