"""Installing the final wheel as a user would, and running it."""

import re
import signal
from collections.abc import Sequence
from pathlib import Path

from cubake import files
from cubake.envs.locks import JobPins, framework_index
from cubake.envs.pypi import Uv, pinned_line, point_at, wheel_line
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.workshop import activate, mount_conda
from cubake.spec.model import parse_duration
from cubake.store.cache import Cache


def check_wheel(
    job: Job,
    wheel: Path,
    imports: Sequence[str],
    box: Sandbox,
    pins: JobPins,
    cache: Cache,
    journal: Journal,
) -> None:
    """`box` is a new sandbox, with no toolchain, that shows the source and the recipe."""
    settings = job.settings.check
    timeout = parse_duration(job.settings.build.timeout)
    uv = Uv(cache, journal, framework_index(job))
    venv = box.scratch / "venv"
    mount_conda(box, "python", pins.python, cache, journal)
    uv.create(venv, box.host("python") / "bin/python")
    activate(box, job, venv)

    def install(lines: list[str]) -> None:
        point_at(venv, box.host("python"))
        uv.install(pins.check, ["--python", venv / "bin/python"], lines)
        point_at(venv, box["python"])

    install([wheel_line(wheel)])
    work = box.folder("work")
    _import(job, imports, box, journal, timeout)
    if not settings.commands:
        return
    # Only now, so that they cannot hide a dependency that the wheel fails to declare.
    if extra := pins.check.applicable(map(job.fill, settings.requires)):
        install([pinned_line(requirement, pins.check) for requirement in extra])
    folders = {"source": box["src"], "recipe": box["recipe"], "prefix": box["venv"]}
    for template in settings.commands:
        script = job.command(template, folders)
        try:
            box.bash(script, journal, cwd=work, timeout=timeout)
        except CommandError as error:
            raise CubakeError(f"the check `{script}` failed: {error.message}") from None


def _import(
    job: Job, modules: Sequence[str], box: Sandbox, journal: Journal, timeout: float
) -> None:
    script = box.host("tmp") / "imports.py"
    files.copy(Path(__file__).with_name("inside") / script.name, script)
    cuda = "|".join(name for lib in job.catalog.libraries.library.values() for name in lib.sonames)
    # An extension finds the framework's libraries only once the framework has loaded them.
    modules = [*([job.cell.framework.module] if job.cell.framework else []), *modules]
    command = [
        "python",
        "-X",
        "faulthandler",
        str(box.to_inside(script)),
        rf"({cuda})\.so",
        *modules,
    ]
    try:
        box.run(command, journal, cwd=box["work"], timeout=timeout, shown=["import", *modules])
    except CommandError as error:
        tried = re.findall(r"^import (\S+)$", error.output, re.M)
        causes = re.findall(
            r"^(?:[\w.]*(?:Error|Exception)\b|Fatal Python error).*", error.output, re.M
        )
        number = -error.status if error.status < 0 else error.status - 128
        cause = causes[-1] if causes else error.message
        if number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGBUS):
            cause = f"it crashed with {signal.Signals(number).name}"
        raise CubakeError(
            f"`import {tried[-1] if tried else ''}` fails once the wheel is installed: {cause}",
            "a missing package belongs in wheel.requires; check.imports chooses what is imported",
        ) from None
