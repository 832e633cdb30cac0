"""A job's compile: the sandbox with its compilers ready, under one time limit."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cubake import process
from cubake.compile.diagnosis import advice, first_error
from cubake.compile.kit import Kit, install_kit
from cubake.compile.turns import Budget, serve
from cubake.compile.variables import build_variables
from cubake.envs.locks import JobPins
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.kept import keep
from cubake.spec.model import parse_duration, parse_size
from cubake.store.cache import Cache


@dataclass(frozen=True)
class Session:
    job: Job
    box: Sandbox
    kit: Kit
    journal: Journal
    deadline: float

    def run(
        self, what: str, command: process.Command, shown: process.Command | None = None
    ) -> None:
        try:
            self.box.run(
                command,
                self.journal,
                cwd=self.box["src"],
                timeout=max(self.deadline - time.monotonic(), 0.001),
                shown=shown,
            )
        except CommandError as error:
            raise CubakeError(
                f"{what} failed:\n{first_error(error.output)}", advice(error.output)
            ) from None

    def run_before(self) -> None:
        box = self.box
        folders = {"source": box["src"], "recipe": box["recipe"], "prefix": box["toolchain"]}
        for template in self.job.settings.build.before:
            script = self.job.command(template, folders)
            self.run(f"`{script}`", ["bash", "-e", "-o", "pipefail", "-c", script])


@contextmanager
def open_session(
    job: Job,
    box: Sandbox,
    pins: JobPins,
    budget: Budget,
    cache: Cache,
    journal: Journal,
    *,
    reuse_objects: bool,
) -> Iterator[Session]:
    settings = job.settings.build
    # A socket's path must be short, which one in the cache may not be.
    with tempfile.TemporaryDirectory(prefix="cubake-") as turns:
        box.mount("turns", Path(turns))
        kit = install_kit(box, job, pins, cache, journal, reuse_objects=reuse_objects)
        box.env |= build_variables(box, job, budget.cores)
        keep(box, job.id, "src", box.scratch.parent)
        try:
            with serve(budget, Path(turns, "socket"), parse_size(settings.memory)):
                yield Session(
                    job, box, kit, journal, time.monotonic() + parse_duration(settings.timeout)
                )
        finally:
            del box.mounts["turns"]
