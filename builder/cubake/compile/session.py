"""A job's compile: the sandbox with its compilers ready, under one time limit."""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cubake import process
from cubake.cache.cache import Cache
from cubake.cache.history import CompileHistory
from cubake.compile.compiler_shims import CompilerShims, install_shims
from cubake.compile.diagnosis import advice, first_error
from cubake.compile.remote_cache import RemoteCache, attach
from cubake.compile.slots import CompileSlots, serve
from cubake.compile.variables import build_variables
from cubake.envs.job_locks import JobLocks
from cubake.errors import CommandError, CubakeError, TimedOut
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.saved import save_sandbox
from cubake.sandbox.spec import Sandbox
from cubake.spec.model import parse_duration, parse_size


@dataclass(frozen=True)
class CompileOptions:
    """What a job's compiles share with those of other jobs."""

    budget: CompileSlots
    costs: CompileHistory
    objects: bool
    remote: RemoteCache | None


@dataclass(frozen=True)
class Session:
    job: Job
    sandbox: Sandbox
    kit: CompilerShims
    log: JobLog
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
            self.sandbox.run(
                command,
                self.log,
                cwd=self.sandbox["src"],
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
        sandbox = self.sandbox
        folders = {
            "source": sandbox["src"],
            "recipe": sandbox["recipe"],
            "prefix": sandbox["toolchain"],
        }
        for template in self.job.settings.build.before:
            script = self.job.command(template, folders)
            self.run(f"`{script}`", ["bash", "-e", "-o", "pipefail", "-c", script])


@contextmanager
def open_session(
    job: Job,
    sandbox: Sandbox,
    pins: JobLocks,
    sharing: CompileOptions,
    cache: Cache,
    log: JobLog,
) -> Iterator[Session]:
    settings = job.settings.build
    with ExitStack() as stack:
        # A socket's path must be short, which one in the cache may not be.
        turns = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cubake-")))
        sandbox.mount("turns", turns)
        stack.callback(sandbox.mounts.pop, "turns")
        remote = ""
        if sharing.remote and sharing.objects:
            remote = stack.enter_context(attach(sharing.remote, sandbox, log))
        kit = install_shims(
            sandbox, job, pins, cache, log, reuse_objects=sharing.objects, remote=remote
        )
        sandbox.env |= build_variables(sandbox, job, sharing.budget.cores)
        save_sandbox(sandbox, job.id, "src", sandbox.scratch.parent)
        with serve(sharing.budget, turns / "socket", sharing.costs, parse_size(settings.memory)):
            deadline = time.monotonic() + parse_duration(settings.timeout)
            memory = cache.area("history") if sharing.objects else None
            yield Session(job, sandbox, kit, log, deadline, memory)
