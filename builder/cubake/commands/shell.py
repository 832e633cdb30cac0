"""Implements `cubake shell`: opens the sandbox that a failed job left behind."""

from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from cubake import files, host, process
from cubake.cache.cache import open_cache
from cubake.cache.history import CompileHistory
from cubake.compile.server import compile_server
from cubake.compile.slots import CompileSlots
from cubake.errors import InputError, suggest
from cubake.network.conda_config import network_variables
from cubake.sandbox.saved import SavedSandbox, saved_sandboxes
from cubake.sandbox.spec import network_secrets


def find_failed(job: str) -> SavedSandbox:
    """Return the newest saved sandbox of the failed job that the id or pattern `job` names."""
    failed = saved_sandboxes(open_cache().subfolder("work"))
    found = [
        saved for saved in failed if fnmatchcase(saved.job, job) or saved.job.startswith(f"{job}/")
    ]
    ids = list(dict.fromkeys(saved.job for saved in found or failed))
    if not found or len(ids) > 1:
        problem = "several failed jobs match" if found else "no failed job is called"
        raise InputError(
            f"{problem} {job!r}", suggest(job, ids) or "a job's sandbox is saved when it fails"
        )
    if not all(Path(path).exists() for path in found[0].mounted):
        raise InputError(f"parts of {ids[0]}'s sandbox have left the cache", "build it again")
    return found[0]


def open_shell(saved: SavedSandbox, command: Sequence[str]) -> int:
    """Run `command`, or else a shell, with this terminal. Return its exit status."""
    env = saved.env | {"TERM": host.variable("TERM") or "dumb", "PS1": r"cubake:\w\$ "}
    if saved.has_network:  # proxies' logins are never saved, so they come from this shell
        env = network_secrets(network_variables()) | env
    with ExitStack() as stack:
        if saved.sockets:
            Path(saved.sockets).mkdir(mode=0o700)
            stack.callback(files.remove, Path(saved.sockets))
            slots, socket = CompileSlots(host.cores(), host.memory()), Path(saved.sockets, "socket")
            stack.enter_context(compile_server(socket, slots, CompileHistory(None), 1))
        return process.attach(
            [*saved.command, *(command or ["bash", "--norc"])], env=env, cwd=saved.cwd
        )
