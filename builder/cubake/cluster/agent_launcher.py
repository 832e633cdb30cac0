"""Runs inside a Dask worker. It starts an agent for each run, and passes requests to it.

The agent is a process of its own, so that stopping a run leaves the worker as it was.
"""

import asyncio
import pickle
import sys
import threading
from typing import Any

from cubake import __version__, host, process
from cubake.fingerprint import code_hash

_agents: dict[str, tuple[process.PipedProcess, threading.Lock]] = {}


def describe(dask_worker: Any) -> dict[str, Any]:
    """Tell the client what this machine has. Other versions call this too, so its keys stay."""
    memory = host.memory() * 9 // 10
    return {
        "name": str(dask_worker.name),
        "version": __version__,
        "code": code_hash(),
        "platform": f"{sys.platform} {host.machine()}",
        "cores": dask_worker.state.nthreads,
        "memory": min(dask_worker.memory_manager.memory_limit or memory, memory),
    }


async def begin(run: str) -> None:
    for orphan in [name for name, (agent, _) in _agents.items() if agent.has_ended]:
        await end(orphan)
    command = [sys.executable, "-P", "-m", "cubake.cluster.agent"]
    _agents[run] = process.PipedProcess(command), threading.Lock()


async def ask(run: str, request: bytes) -> bytes | None:
    """Return the answer of the run's agent, or None if that is gone."""
    return await asyncio.to_thread(_exchange, run, request)


async def end(run: str) -> None:
    if found := _agents.pop(run, None):
        await asyncio.to_thread(found[0].end)


def _exchange(run: str, request: bytes) -> bytes | None:
    try:
        agent, mutex = _agents[run]
        with mutex:
            pickle.dump(request, agent.requests)
            agent.requests.flush()
            return bytes(pickle.load(agent.answers))
    except (KeyError, OSError, ValueError, EOFError, pickle.UnpicklingError):
        return None
