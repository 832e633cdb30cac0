"""Defines `cubake completion`, which prints a shell's completion script."""

from typing import Literal

from cubake.cli.main import app, load_commands


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes commands and options in a shell.

    Example: `source <(cubake completion bash)`

    Parameters
    ----------
    shell
        The shell that will read it.
    """
    load_commands()
    print(app.generate_completion(prog_name="cubake", shell=shell))
