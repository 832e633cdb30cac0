"""Running what was installed: its imports, and the recipe's commands."""

import re
import signal
from collections.abc import Sequence
from pathlib import Path

from cubake import files
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.plan import images
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.emulation import find_emulator
from cubake.sandbox.kept import keep
from cubake.spec.model import parse_duration

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGBUS)
# Activation scripts expect a lenient shell.
_ACTIVATE = """set +e
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
  [ -f "$script" ] && . "$script" >/dev/null
done
set -e
"""


def installed_prefix(box: Sandbox) -> Path:
    return box["venv" if "venv" in box.mounts else "prefix"]


def run_installed(script: str, box: Sandbox, journal: Journal, timeout: float) -> None:
    preamble = _ACTIVATE * ("venv" not in box.mounts)
    box.bash(preamble + script, journal, cwd=box["work"], timeout=timeout)


def why_unchecked(job: Job) -> str:
    platform = job.cell.platform
    if images.compiles(job) and job.cell.is_cross and not find_emulator(platform):
        return f"not checked: there is no qemu-{platform}-static to run it"
    return ""


def import_modules(job: Job, modules: Sequence[str], box: Sandbox, journal: Journal) -> None:
    _keep(job, box)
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
        "$^" if job.installed_framework else rf"({cuda})\.so",
        *modules,
    ]
    try:
        box.run(
            command,
            journal,
            cwd=box["work"],
            timeout=_timeout(job),
            shown=["import", *modules],
        )
    except CommandError as error:
        tried = re.findall(r"^import (\S+)$", error.output, re.M)
        causes = re.findall(
            r"^(?:[\w.]*(?:Error|Exception)\b|Fatal Python error).*", error.output, re.M
        )
        number = -error.status if error.status < 0 else error.status - 128
        cause = causes[-1] if causes else error.message
        if number in _CRASHES:
            cause = f"it crashed with {signal.Signals(number).name}"
        raise CubakeError(
            f"`import {tried[-1] if tried else ''}` fails once it is installed: {cause}",
            "a missing package belongs in wheel.requires; check.imports chooses what is imported",
        ) from None


def run_commands(job: Job, box: Sandbox, journal: Journal) -> None:
    _keep(job, box)
    folders = {"source": box["src"], "recipe": box["recipe"], "prefix": installed_prefix(box)}
    for template in job.settings.check.commands:
        script = job.command(template, folders)
        try:
            run_installed(script, box, journal, _timeout(job))
        except CommandError as error:
            raise CubakeError(f"the check `{script}` failed: {error.message}") from None


def _keep(job: Job, box: Sandbox) -> None:
    if "work" not in box.mounts:
        box.folder("work")
    keep(box, job.id, "work", box.scratch.parent)


def _timeout(job: Job) -> float:
    return parse_duration(job.settings.build.timeout)
