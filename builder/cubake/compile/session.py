"""A job's compile: the sandbox with its compilers ready, under one time limit."""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cubake import process
from cubake.compile.diagnosis import advice, first_error
from cubake.compile.kit import Kit, install_kit
from cubake.compile.remote import Remote, attach
from cubake.compile.turns import Budget, serve
from cubake.compile.variables import build_variables
from cubake.envs.locks import JobPins
from cubake.errors import CommandError, CubakeError, TimedOut
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.kept import keep
from cubake.spec.model import parse_duration, parse_size
from cubake.store.cache import Cache
from cubake.store.history import Costs


@dataclass(frozen=True)
class Sharing:
    """What a job's compiles share with those of other jobs."""

    budget: Budget
    costs: Costs
    objects: bool
    remote: Remote | None


@dataclass(frozen=True)
class Session:
    job: Job
    box: Sandbox
    kit: Kit
    journal: Journal
    deadline: float
    memory: Path | None
    """The folder for what later jobs may reuse, unless nothing is to be."""

    def run(
        self,
        what: str,
        command: process.Command,
        shown: process.Command | None = None,
        limit: float = math.inf,
    ) -> None:
        """Run `command` until the job's deadline, or for `limit` seconds if that is sooner."""
        timeout = max(min(self.deadline - time.monotonic(), limit), 0.001)
        try:
            self.box.run(
                command,
                self.journal,
                cwd=self.box["src"],
                timeout=timeout,
                shown=shown,
            )
        except CommandError as error:
            raise CubakeError(
                f"{what} failed:\n{first_error(error.output)}", advice(error.output)
            ) from None
        except TimedOut as error:
            raise TimedOut(f"{what} ran out of time", error.hint) from None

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
    sharing: Sharing,
    cache: Cache,
    journal: Journal,
) -> Iterator[Session]:
    settings = job.settings.build
    with ExitStack() as stack:
        # A socket's path must be short, which one in the cache may not be.
        turns = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cubake-")))
        box.mount("turns", turns)
        stack.callback(box.mounts.pop, "turns")
        remote = ""
        if sharing.remote and sharing.objects:
            remote = stack.enter_context(attach(sharing.remote, box, journal))
        kit = install_kit(
            box, job, pins, cache, journal, reuse_objects=sharing.objects, remote=remote
        )
        box.env |= build_variables(box, job, sharing.budget.cores)
        keep(box, job.id, "src", box.scratch.parent)
        with serve(sharing.budget, turns / "socket", sharing.costs, parse_size(settings.memory)):
            deadline = time.monotonic() + parse_duration(settings.timeout)
            memory = cache.area("history") if sharing.objects else None
            yield Session(job, box, kit, journal, deadline, memory)
