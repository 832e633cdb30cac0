"""Defines `cubake shell`, which opens the sandbox of a job."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cubake.build.options import BuildOptions
from cubake.build.services import open_services
from cubake.cli import terminal
from cubake.cli.options import Repeated
from cubake.cli.progress import watching
from cubake.cli.selectors import Selectors, selected
from cubake.commands.shell import (
    enter,
    find_built,
    find_failed,
    fresh_sandbox,
    open_shell,
    plan_again,
)


def shell(
    job: str,
    /,
    *command: Annotated[str, Parameter(allow_leading_hyphen=True)],
    recipe: str | None = None,
    output: Path = Path("dist"),
    set: Repeated | None = None,
) -> int:
    """Open a job's sandbox: as it was when it failed, or else ready for its build.

    Example: `cubake shell fusedops/cuda13.0-torch2.14-py3.12-x86_64 -- ninja -C ../build`

    Parameters
    ----------
    job
        The job's id, a glob, or its recipe's name.
    command
        What to run there, after `--`. Default: bash.
    recipe
        The recipe, project or sdist of a job that succeeded. Default: found from this folder.
    output
        The output folder that lists a job that succeeded.
    set
        KEY=VALUE for a job that succeeded. The manifest has its other keys, but not build.env,
        build.before, build.cmake-define or build.config-settings.
    """
    note = "This is {}. Edits here go to a copy, which the next build discards."
    if saved := find_failed(job):
        if not command:
            terminal.message(note.format(saved.job))
        return open_shell(saved, command)
    entry = find_built(job, output)
    selection, workspace = selected(Selectors(set=set or []), building=True)
    planned = plan_again(entry, recipe, output, workspace, selection)
    services = open_services(BuildOptions(isolate=entry.sandbox is not False))
    with ExitStack() as stack:
        with watching(0) as progress:
            opening = fresh_sandbox(planned, output, workspace, services, progress)
            sandbox = stack.enter_context(opening)
        if not command:
            terminal.message(note.format(planned.id) + " Its build folder is empty.")
        return enter(sandbox, command)
