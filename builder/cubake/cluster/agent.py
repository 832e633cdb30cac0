"""The process that does one run's work on one worker. It ends with its worker or its client."""

import contextlib
import os
import pickle
import select
import sys
import tempfile
from pathlib import Path

from cubake import files, process
from cubake.build.context import Context
from cubake.cache.cache import open_cache
from cubake.cluster import transfer
from cubake.cluster.messages import CHUNK, LEASE, Chunk, News, Order, encode
from cubake.cluster.task import Task
from cubake.envs.job_locks import JobLocks
from cubake.errors import CubakeError
from cubake.log import Reporter
from cubake.spec.workspace import Workspace, WorkspaceFile


class Agent:
    """Its public methods are the requests."""

    def __init__(self) -> None:
        self._cache = open_cache()
        self.scratch = Path(tempfile.mkdtemp(dir=self._cache.area("tmp"), prefix="agent-"))
        self._cache.hold(self.scratch)
        self._context: Context | None = None
        self._trees: dict[str, Path] = {}
        self._tasks: dict[str, Task] = {}

    def ping(self) -> None:
        """Any request renews the lease."""

    def add(self, key: str, pieces: list[Chunk]) -> None:
        transfer.add(self.scratch / key, pieces)

    def has(self, key: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            self._trees[key] = transfer.kept(key, self.scratch / key, self._cache)
        return key in self._trees

    def start(self, order: Order) -> None:
        job = order.inputs.job
        if self._context is None:
            workspace = Workspace(self.scratch, WorkspaceFile(), job.catalog)
            self._context = Context(workspace, order.options, Reporter())
        folders = {role: self._trees[key] for role, key in order.trees.items()}
        self._tasks[job.id] = Task(order, folders, self._context, self.scratch / f"{job.slug}.log")

    def news(self, id: str) -> News:
        return self._tasks[id].news()

    def locked(self, id: str, pins: JobLocks, provenance: str) -> None:
        self._tasks[id].answers.put((pins, provenance))

    def read(self, id: str, path: str, offset: int) -> bytes:
        with self._tasks[id].made[path].open("rb") as stream:
            stream.seek(offset)
            return stream.read(CHUNK)

    def release(self, id: str) -> None:
        if task := self._tasks.pop(id, None):
            task.release()


def main() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not pass for an answer
    agent = None
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while select.select([requests], [], [], LEASE)[0]:
            request = pickle.load(requests)
            try:
                agent = agent or Agent()
                name, arguments = pickle.loads(request)
                answer = getattr(agent, name)(*arguments), ""
            except Exception as error:  # the client reports it
                answer = (
                    None,
                    str(error) if isinstance(error, CubakeError | OSError) else repr(error),
                )
            pickle.dump(encode(answer), answers)
            answers.flush()
    process.stop_all()
    try:
        if agent:
            files.remove(agent.scratch)
    finally:
        os._exit(0)  # its jobs' threads may be waiting for a client that is gone


if __name__ == "__main__":
    main()
