"""Serves the Unix socket through which compiles in a sandbox ask cubake for a compile slot.

A request is one line that holds a JSON object with a `kind`. To a `slot`, cubake replies with the
number of threads, and the client sends its peak memory once it has compiled. A `step` is followed
by `size` bytes for a cluster to run, and the reply is the result, or nothing if it cannot.
"""

import functools
import json
import resource
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cubake.cache.history import CompileCost, CompileHistory
from cubake.compile.slots import CompileSlots

_RETRY_SECONDS = 0.05
_WANTED_DESCRIPTORS = 16384
_slots_mutex = threading.Lock()


@dataclass(frozen=True)
class StepReply:
    """What a step gave on another machine. Only the wrapper, in a sandbox, reads `payload`."""

    payload: bytes
    cost: CompileCost | None
    """None if the step failed."""


RunStep = Callable[[str, bytes, CompileCost], StepReply | None]
"""Runs a tool's packed step, given its expected cost. None leaves the step to this machine."""


@contextmanager
def compile_server(
    path: Path,
    slots: CompileSlots,
    history: CompileHistory,
    assumed_memory: int,
    run_step: RunStep | None = None,
) -> Iterator[None]:
    """Grant compile slots at `path`. A slot lasts as long as its connection, so a crash frees it.

    `assumed_memory` is the estimate for a compile that `history` has not measured.
    """

    def handle(connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError):
            request = json.loads(lines.readline(4096))
            if not isinstance(request, dict) or request.get("kind") not in ("slot", "step"):
                return
            expected = history.estimate(name := str(request["name"]), assumed_memory)
            if request["kind"] == "step":
                payload = lines.read(request["size"])
                if reply := run_step and run_step(str(request["tool"]), payload, expected):
                    assumed = {"assumed": assumed_memory}
                    history.record(name, reply.cost and reply.cost.model_copy(update=assumed))
                    connection.sendall(reply.payload)
                return
            with slots.acquire(request["threads"], expected.memory, expected.seconds) as threads:
                connection.sendall(b"%d\n" % threads)
                start, peak = time.monotonic(), max(int(lines.readline(32) or 0), 0)
                seconds = (time.monotonic() - start) * threads
                cost = CompileCost(memory=peak, seconds=seconds, assumed=assumed_memory)
                history.record(name, cost if peak else None)

    try:
        with serve(path, handle, "compile slots"):
            yield
    finally:
        history.save()


@contextmanager
def serve(path: Path, handle: Callable[[socket.socket], None], kind: str) -> Iterator[None]:
    """Call `handle` for each connection, on a thread of its own.

    All sockets of one `kind` share a limit on open connections, and further clients wait in the
    kernel's queue. Each kind has its own, since ccache holds one connection while it needs another.
    """
    closed = threading.Event()
    with _slots_mutex:
        slots = _connection_slots(kind)

    def handle_and_release(connection: socket.socket) -> None:
        try:
            handle(connection)
        finally:
            slots.release()

    def accept_one() -> None:
        # A failure here means a lack of descriptors, memory or threads, which passes.
        connection = None
        while not closed.is_set():
            try:
                connection = connection or listener.accept()[0]
                threading.Thread(target=handle_and_release, args=[connection], daemon=True).start()
                return
            except (OSError, RuntimeError):
                closed.wait(_RETRY_SECONDS)
        if connection:
            connection.close()
        slots.release()

    def accept_all() -> None:
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll() and not closed.is_set():
            if slots.acquire(timeout=_RETRY_SECONDS):
                accept_one()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(socket.SOMAXCONN)
        acceptor = threading.Thread(target=accept_all, daemon=True)
        acceptor.start()
        try:
            yield
        finally:
            closed.set()
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()
            path.unlink(missing_ok=True)


@functools.cache
def _connection_slots(kind: str) -> threading.Semaphore:
    """Give `kind` a quarter of the process's descriptors, once their soft limit is raised."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    usable = min(hard, _WANTED_DESCRIPTORS)
    if soft < usable:
        resource.setrlimit(resource.RLIMIT_NOFILE, (usable, hard))
    return threading.Semaphore(usable // 4)
