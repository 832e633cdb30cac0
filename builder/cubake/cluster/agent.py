"""The process that builds one run's jobs on one of a cluster's workers, with a `LocalWorker`.

It answers requests on its standard input, and ends with its Dask worker or its client.
"""

import contextlib
import os
import pickle
import select
import sys
import tempfile
import threading
from pathlib import Path

from cubake import files
from cubake.build.local_worker import LocalWorker
from cubake.build.options import BuildOptions
from cubake.build.services import open_services
from cubake.build.worker import Outcome
from cubake.cache.history import CompileHistory
from cubake.cluster import transfer
from cubake.cluster.messages import CHUNK, LEASE, BuildRequest, Chunk, WorkerUpdate, from_json
from cubake.cluster.running_job import RunningJob
from cubake.errors import CubakeError
from cubake.log import JobLog


class Agent:
    """Serves one client. Its public methods are the requests that the client can make."""

    def __init__(self, options: BuildOptions) -> None:
        self._services = open_services(options)
        self._worker = LocalWorker(self._services)
        area = self._services.cache.subfolder("tmp")
        self._scratch = Path(tempfile.mkdtemp(dir=area, prefix="agent-"))
        self._services.cache.lock_shared(self._scratch)
        self._jobs: dict[str, RunningJob] = {}

    def ping(self) -> None:
        """Do nothing. Any request renews the lease."""

    def add(self, key: str, chunks: list[Chunk]) -> None:
        """Receive a part of the folder whose hash is `key`."""
        transfer.add(self._scratch / key, chunks)

    def has(self, key: str) -> bool:
        """Return whether the cache holds that folder, after taking in all that has arrived."""
        return transfer.store(key, self._scratch / key, self._services.trees)

    def start(self, message: bytes) -> None:
        """Begin the step that a `BuildRequest` asks for."""
        request, trees = from_json(BuildRequest, message), self._services.trees
        inputs, job = request.inputs, request.inputs.job
        for hash, sent in request.files.items():
            trees.register(hash, trees.path(sent.folder) / sent.name)
        measured = CompileHistory.file_of(job, self._services.cache)
        if request.compile_history and not measured.exists():
            files.write_text(measured, request.compile_history)

        def step(log: JobLog) -> Outcome:
            if request.built:
                return self._worker.finish(inputs, request.built, log)
            return self._worker.build(inputs, log)

        self._jobs[job.id] = RunningJob(
            job, step, self._services, self._scratch / f"{job.slug}.log"
        )

    def update(self, id: str) -> WorkerUpdate:
        return self._jobs[id].update()

    def read(self, id: str, path: str, offset: int) -> bytes:
        """Return the next part of one of the job's artifacts."""
        with (self._worker.artifact_folder(self._jobs[id].job) / path).open("rb") as stream:
            stream.seek(offset)
            return stream.read(CHUNK)

    def release(self, id: str, failed: bool) -> None:
        def release_when_ended(running: RunningJob) -> None:
            running.wait()
            self._worker.release(running.job, failed=failed)

        if running := self._jobs.pop(id, None):
            threading.Thread(target=release_when_ended, args=[running], daemon=True).start()

    def close(self) -> None:
        self._services.cancel.cancel()
        files.remove(self._scratch)


def main() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not pass for an answer
    agent = None
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while select.select([requests], [], [], LEASE)[0]:
            request = pickle.load(requests)
            try:
                options, name, arguments = pickle.loads(request)
                agent = agent or Agent(from_json(BuildOptions, options))
                answer = getattr(agent, name)(*arguments), ""
            except (CubakeError, OSError) as error:
                answer = None, str(error)
            except Exception as error:  # the client reports it
                answer = None, repr(error)
            pickle.dump(pickle.dumps(answer), answers)
            answers.flush()
    if agent:
        agent.close()


if __name__ == "__main__":
    main()
