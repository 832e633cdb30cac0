"""Running what was installed: its imports, and the recipe's commands."""

import re
import signal
from collections.abc import Sequence
from pathlib import Path

from cubake import files
from cubake.errors import CommandError, CubakeError
from cubake.log import JobLog
from cubake.plan import images
from cubake.plan.job import Job
from cubake.sandbox.qemu import find_emulator
from cubake.sandbox.saved import save_sandbox
from cubake.sandbox.spec import Sandbox
from cubake.spec.model import parse_duration

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGBUS)
# Activation scripts expect a lenient shell.
_ACTIVATE = """set +e
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
  [ -f "$script" ] && . "$script" >/dev/null
done
set -e
"""


def installed_prefix(sandbox: Sandbox) -> Path:
    return sandbox["venv" if "venv" in sandbox.mounts else "prefix"]


def run_installed(script: str, sandbox: Sandbox, log: JobLog, timeout: float) -> None:
    preamble = _ACTIVATE * ("venv" not in sandbox.mounts)
    sandbox.bash(preamble + script, log, cwd=sandbox["work"], timeout=timeout)


def why_unchecked(job: Job) -> str:
    platform = job.cell.platform
    if images.compiles(job) and job.cell.is_cross and not find_emulator(platform):
        return f"not checked: there is no qemu-{platform}-static to run it"
    return ""


def import_modules(job: Job, modules: Sequence[str], sandbox: Sandbox, log: JobLog) -> None:
    _keep(job, sandbox)
    script = sandbox.host("tmp") / "imports.py"
    files.copy(Path(__file__).with_name("inside") / script.name, script)
    cuda = "|".join(name for lib in job.catalog.libraries.library.values() for name in lib.sonames)
    # An extension finds the framework's libraries only once the framework has loaded them.
    modules = [*([job.cell.framework.module] if job.cell.framework else []), *modules]
    command = [
        "python",
        "-X",
        "faulthandler",
        str(sandbox.to_inside(script)),
        "$^" if job.installed_framework else rf"({cuda})\.so",
        *modules,
    ]
    try:
        sandbox.run(
            command,
            log,
            cwd=sandbox["work"],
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


def run_commands(job: Job, sandbox: Sandbox, log: JobLog) -> None:
    _keep(job, sandbox)
    folders = {
        "source": sandbox["src"],
        "recipe": sandbox["recipe"],
        "prefix": installed_prefix(sandbox),
    }
    for template in job.settings.check.commands:
        script = job.command(template, folders)
        try:
            run_installed(script, sandbox, log, _timeout(job))
        except CommandError as error:
            raise CubakeError(f"the check `{script}` failed: {error.message}") from None


def _keep(job: Job, sandbox: Sandbox) -> None:
    if "work" not in sandbox.mounts:
        sandbox.folder("work")
    save_sandbox(sandbox, job.id, "work", sandbox.scratch.parent)


def _timeout(job: Job) -> float:
    return parse_duration(job.settings.build.timeout)
