"""Defines `cubake shell`, which opens the saved sandbox of a failed job."""

from typing import Annotated

from cyclopts import Parameter

from cubake.cli import terminal
from cubake.commands.shell import find_failed, open_shell


def shell(job: str, /, *command: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> int:
    """Open a job's sandbox as it was when it failed.

    Example: `cubake shell fusedops/cuda13.0-torch2.14-py3.12-x86_64 -- ninja -C ../build`

    Parameters
    ----------
    job
        The job's id, a glob, or its recipe's name.
    command
        What to run there, after `--`. Default: bash.
    """
    saved = find_failed(job)
    if not command:
        terminal.message(
            f"This is {saved.job}. Edits here go to a copy, which the next build discards."
        )
    return open_shell(saved, command)
