"""Installing the final wheel as a user would, and importing it."""

from collections.abc import Sequence
from pathlib import Path

from cubake.check.running import import_modules
from cubake.envs.frameworks import framework_index
from cubake.envs.locks import JobPins
from cubake.envs.pypi import pinned_line, point_at, wheel_line
from cubake.envs.sdists import PythonPackages
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.emulation import emulate, find_emulator
from cubake.sandbox.mounts import mount_conda
from cubake.sandbox.workshop import activate, add_installed_framework
from cubake.store.cache import Cache


def install_wheel(
    job: Job,
    wheel: Path,
    siblings: Sequence[Path],
    imports: Sequence[str],
    requires: Sequence[str],
    box: Sandbox,
    pins: JobPins,
    cache: Cache,
    journal: Journal,
) -> None:
    """`box` is a new sandbox with no toolchain. `siblings` are the wheels of needed jobs."""
    uv = PythonPackages(cache, journal, framework_index(job))
    venv = box.scratch / "venv"
    mount_conda(box, "python", pins.python, cache, journal)
    uv.create(venv, box.host("python") / "bin/python")
    add_installed_framework(box, job, venv)
    activate(box, job, venv)

    def install(lines: list[str]) -> None:
        point_at(venv, box.host("python"))
        uv.install(pins.check, ["--python", venv / "bin/python"], lines, siblings)
        point_at(venv, box["python"])
        if qemu := job.cell.is_cross and find_emulator(job.cell.platform):
            mount_conda(box, "target-system", pins.base["target-system"], cache, journal)
            python = mount_conda(box, "target-python", pins.base["target-python"], cache, journal)
            point_at(venv, python)
            emulate(
                box, qemu, venv / "bin/python", python / "bin/python", box["venv"] / "bin/python"
            )

    install([wheel_line(wheel)])
    if imports:
        import_modules(job, imports, box, journal)
    # Only now, so that they cannot hide a dependency that the wheel fails to declare.
    if extra := pins.check.applicable(requires):
        install([pinned_line(requirement, pins.check) for requirement in extra])


def prefetch_wheels(job: Job, box: Sandbox, pins: JobPins, cache: Cache, journal: Journal) -> None:
    """Install all that the check may, so that the files and their metadata are in the cache."""
    uv, venv = PythonPackages(cache, journal, framework_index(job)), box.scratch / "check-venv"
    uv.create(venv, box.host("python") / "bin/python")
    wanted = [
        pinned_line(r, pins.check) for r in pins.check.applicable(pins.check.request.requires)
    ]
    if wanted:
        uv.install(pins.check, ["--python", venv / "bin/python"], wanted)
