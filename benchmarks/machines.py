"""How evenly two shards, and two one-core Dask workers, share the compiles of one job."""

import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import distributed

from benchmarks.kernels import copy_kernels, one_job
from benchmarks.measuring import require, say
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import Cubake, Workbench

_WORKER_TIME = re.compile(r"compile time on worker (\S+): ([\d.]+) s")
_START_SECONDS = 60


def run(bench: Workbench) -> Result:
    project = copy_kernels(bench)
    Cubake(bench).run(project, "fetch", *one_job())
    shards, left = _shards(bench, project)
    workers = _workers(bench, project)
    figures = [
        Figure("2 shards: the larger share", max(shards) / sum(shards), Target("<=", 0.6)),
        Figure("2 shards: files left for the plain build", left, Target("=", 0), unit=""),
        Figure("2 workers: the larger share", max(workers) / sum(workers), Target("<=", 0.6)),
    ]
    return Result("One job on two machines, by compile time", [], figures)


def _shards(bench: Workbench, project: Path) -> tuple[list[float], int]:
    """Return each shard's compile time, and how many files a build with their objects compiles."""
    last, seconds = Cubake(bench), []
    for shard in ("1/2", "2/2"):
        machine = Cubake(bench)
        seconds.append(machine.shard(project, shard, *one_job()))
        say(f"  shard {shard}: {seconds[-1]:.2f} s")
        last.take_objects(machine)
    return seconds, last.build(project, *one_job()).misses


def _workers(bench: Workbench, project: Path) -> list[float]:
    client = Cubake(bench)
    with _cluster(bench) as address:
        client.build(project, *one_job(), "--cluster", address, compiles=7)
    seconds: defaultdict[str, float] = defaultdict(float)
    for worker, spent in _WORKER_TIME.findall(client.logs()):
        seconds[worker] += float(spent)
    say(f"  workers: {dict(seconds)}")
    require(seconds, "the log names no worker")
    return list(seconds.values())


@contextmanager
def _cluster(bench: Workbench) -> Iterator[str]:
    """Start two one-core workers on loopback, each with a cache of its own."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with ExitStack() as stack:
        dask: Any = distributed
        cluster = stack.enter_context(dask.LocalCluster(n_workers=0, **local))
        for name in ("a", "b"):
            command = [sys.executable, "-P", "-m", "dask", "worker", cluster.scheduler_address]
            command += ["--name", name, "--nthreads", "1", "--memory-limit", "10GB"]
            command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard"]
            env, quiet = Cubake(bench).env, subprocess.DEVNULL
            worker = stack.enter_context(subprocess.Popen(command, env=env, stderr=quiet))
            stack.callback(worker.terminate)
        deadline = time.monotonic() + _START_SECONDS
        while len(cluster.scheduler.workers) < 2:
            require(time.monotonic() < deadline, "Dask's workers did not start")
            time.sleep(0.2)
        yield cluster.scheduler_address
