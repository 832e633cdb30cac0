"""The content of an image that has no Containerfile: a job's own files, installed."""

import json
from collections.abc import Sequence
from pathlib import Path

from cubake import files
from cubake.cache.cache import Cache
from cubake.envs import conda
from cubake.envs.conda_install import solve_locked
from cubake.envs.frameworks import framework_index
from cubake.envs.job_locks import JobLocks
from cubake.envs.sdists import PythonPackages
from cubake.envs.uv import point_at, wheel_line
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.sdist_build import SdistBuild
from cubake.spec.names import exact_spec

HOME = Path("/opt/cubake")
PREFIX = HOME / "env"

CONTAINERFILE = f"""\
FROM scratch
COPY . {HOME}/
ENV PATH={PREFIX}/bin:${{PATH:-/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin}}
"""

_KEPT = ("name", "version", "build", "build_number", "subdir", "sha256", "fn", "depends", "files")


def install_wheel(
    job: Job,
    wheel: Path,
    dependencies: Sequence[Path],
    root: Path,
    locks: JobLocks,
    cache: Cache,
    log: JobLog,
) -> None:
    """With the locked Python, so the base needs none."""
    venv, uv = root / PREFIX.name, PythonPackages(cache, log, framework_index(job), SdistBuild)
    python = locks.base.get("target-python", locks.python)
    conda.install(python, root / "python", HOME / "python", cache, log)
    uv.create(venv, conda.environment(locks.python, None, cache, log) / "bin/python")
    where: list[str | Path] = ["--python", venv / "bin/python", "--no-installer-metadata"]
    uv.install(locks.check, where, [wheel_line(wheel)], dependencies)
    point_at(venv, HOME / "python")
    _forget_this_machine(root / "python")


def install_conda(
    job: Job,
    package: Path,
    dependencies: Sequence[Path],
    root: Path,
    locks: JobLocks,
    cache: Cache,
    log: JobLog,
) -> None:
    platform = job.cell.platform
    channel = conda.make_channel(root.with_name("channel"), [package, *dependencies], platform)
    solved = solve_locked(job, [exact_spec(package.name)], channel, locks, cache, log)
    conda.install(solved, root / PREFIX.name, PREFIX, cache, log, channel)
    _forget_this_machine(root / PREFIX.name)


def _forget_this_machine(prefix: Path) -> None:
    for path in prefix.glob("conda-meta/*"):
        if path.suffix == ".json":
            record = json.loads(path.read_bytes())
            record["files"].sort()
            files.write_text(path, json.dumps({key: record.get(key) for key in _KEPT}))
            path.chmod(0o644)
        else:
            files.remove(path)
