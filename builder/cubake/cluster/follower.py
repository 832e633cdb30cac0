"""Follows a job's task from the client: sends it files, and takes its log and its artifacts."""

import hashlib
import pickle
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from cubake import files
from cubake.cluster import messages, transfer
from cubake.cluster.connection import Connection, Queue
from cubake.cluster.messages import Began, BuildReply, Chunk, Progress, Report, Wanted
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter


class Follower:
    """Acts on the reports of one task. It starts over when Dask repeats the task elsewhere."""

    def __init__(
        self,
        connection: Connection,
        read_folder: Callable[[str], Iterator[list[Chunk]]],
        artifact_folder: Path,
        log: JobLog,
        reporter: Reporter,
    ) -> None:
        self._connection, self._read_folder, self._folder = connection, read_folder, artifact_folder
        self._log, self._reporter = log, reporter
        self._log_hash = hashlib.sha256()
        self._upload: tuple[Queue, Iterator[bytes]] | None = None
        self.began: Began | None = None
        self.reply: BuildReply | None = None
        self.clock_offset = 0.0
        """What to add to the worker's times, since those in the manifest are this machine's."""

    def advance(self, reports: Queue) -> bool:
        """Do what can be done without waiting, and return whether there was anything."""
        arrived = reports.take_all()
        for address, report in map(messages.unpack, arrived):
            # A worker that Dask has given up on may still be sending.
            if isinstance(report, Began) or (self.began and address == self.began.address):
                self._handle(report)
        if not (self._upload and self._upload[0].has_room()):
            return bool(arrived)
        queue, parts = self._upload
        queue.put(part := next(parts))
        if not part:
            self.close()
        return True

    def close(self) -> None:
        if self._upload:
            self._upload[0].close()
        self._upload = None

    def _handle(self, report: Report) -> None:
        match report:
            case Began():
                if self.began:
                    self._log.warn(f"worker {self.began.name} was lost with {self._log.job_id}")
                self.close()
                files.remove(self._folder)
                self.began, self.reply, self._log_hash = report, None, hashlib.sha256()
                self.clock_offset = time.time() - report.clock
                self._log.stage(f"running on {report.name}")
            case Wanted():
                parts = chain(map(pickle.dumps, self._read_folder(report.folder)), [b""])
                self._upload = Queue(self._connection, report.queue), parts
            case Progress():
                self._log_hash.update(report.log)
                self._log.forward(report.log, [])
                for kind, text in report.events:
                    if kind == "note":
                        self._reporter.note(text)
                    else:
                        self._log.forward(b"", [(kind, text)])
            case list():
                transfer.add_artifacts(self._folder, report)
            case bytes():
                self.reply = messages.from_json(BuildReply, report)
                if self.reply.log_sha256 != self._log_hash.hexdigest():
                    message = "the log changed on its way from the worker"
                    raise CubakeError(message, "run the command again")
