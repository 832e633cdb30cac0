"""Installing the final wheel as a user would, and importing it."""

from collections.abc import Sequence
from pathlib import Path

from cubake.cache.cache import Cache
from cubake.check.running import import_modules
from cubake.envs.frameworks import framework_index
from cubake.envs.job_locks import JobLocks
from cubake.envs.sdists import PythonPackages
from cubake.envs.uv import pinned_line, point_at, wheel_line
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import activate, add_installed_framework
from cubake.sandbox.mounts import mount_conda
from cubake.sandbox.qemu import emulate, find_emulator
from cubake.sandbox.sdist_build import SdistBuild
from cubake.sandbox.spec import Sandbox


def install_wheel(
    job: Job,
    wheel: Path,
    siblings: Sequence[Path],
    imports: Sequence[str],
    requires: Sequence[str],
    sandbox: Sandbox,
    pins: JobLocks,
    cache: Cache,
    log: JobLog,
) -> None:
    """`box` is a new sandbox with no toolchain. `siblings` are the wheels of needed jobs."""
    uv = PythonPackages(cache, log, framework_index(job), SdistBuild)
    venv = sandbox.scratch / "venv"
    mount_conda(sandbox, "python", pins.python, cache, log)
    uv.create(venv, sandbox.host("python") / "bin/python")
    add_installed_framework(sandbox, job, venv)
    activate(sandbox, job, venv)

    def install(lines: list[str]) -> None:
        point_at(venv, sandbox.host("python"))
        uv.install(pins.check, ["--python", venv / "bin/python"], lines, siblings)
        point_at(venv, sandbox["python"])
        if qemu := job.cell.is_cross and find_emulator(job.cell.platform):
            mount_conda(sandbox, "target-system", pins.base["target-system"], cache, log)
            python = mount_conda(sandbox, "target-python", pins.base["target-python"], cache, log)
            point_at(venv, python)
            emulate(
                sandbox,
                qemu,
                venv / "bin/python",
                python / "bin/python",
                sandbox["venv"] / "bin/python",
            )

    install([wheel_line(wheel)])
    if imports:
        import_modules(job, imports, sandbox, log)
    # Only now, so that they cannot hide a dependency that the wheel fails to declare.
    if extra := pins.check.applicable(requires):
        install([pinned_line(requirement, pins.check) for requirement in extra])


def prefetch_wheels(job: Job, sandbox: Sandbox, pins: JobLocks, cache: Cache, log: JobLog) -> None:
    """Install all that the check may, so that the files and their metadata are in the cache."""
    uv, venv = (
        PythonPackages(cache, log, framework_index(job), SdistBuild),
        sandbox.scratch / "check-venv",
    )
    uv.create(venv, sandbox.host("python") / "bin/python")
    wanted = [
        pinned_line(r, pins.check) for r in pins.check.applicable(pins.check.request.requires)
    ]
    if wanted:
        uv.install(pins.check, ["--python", venv / "bin/python"], wanted)
