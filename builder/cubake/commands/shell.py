"""Opening a failed job's sandbox again."""

from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from cubake import files, host, process
from cubake.cache.cache import open_cache
from cubake.cache.history import CompileHistory
from cubake.compile.slots import CompileSlots, serve
from cubake.errors import InputError, suggest
from cubake.sandbox.saved import SavedSandbox, saved_sandboxes


def find_failed(job: str) -> SavedSandbox:
    failed = saved_sandboxes(open_cache().area("work"))
    found = [
        kept for kept in failed if fnmatchcase(kept.job, job) or kept.job.startswith(f"{job}/")
    ]
    ids = list(dict.fromkeys(kept.job for kept in found or failed))
    if not found or len(ids) > 1:
        problem = "several failed jobs match" if found else "no failed job is called"
        raise InputError(
            f"{problem} {job!r}", suggest(job, ids) or "a job's sandbox is kept when it fails"
        )
    if not all(Path(path).exists() for path in found[0].mounted):
        raise InputError(f"parts of {ids[0]}'s sandbox have left the cache", "build it again")
    return found[0]


def open_shell(kept: SavedSandbox, command: Sequence[str]) -> int:
    """Run `command`, or else a shell, with this terminal. Return its exit status."""
    env = kept.env | {"TERM": host.variable("TERM") or "dumb", "PS1": r"cubake:\w\$ "}
    with ExitStack() as stack:
        if kept.turns:
            Path(kept.turns).mkdir(mode=0o700)
            stack.callback(files.remove, Path(kept.turns))
            budget = CompileSlots(host.cores(), host.memory())
            stack.enter_context(serve(budget, Path(kept.turns, "socket"), CompileHistory(None), 1))
        return process.attach(
            [*kept.command, *(command or ["bash", "--norc"])], env=env, cwd=kept.cwd
        )
