"""The `cubake` command, and the one place where errors become messages and exit codes."""

from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from cubake import __version__, host, process
from cubake.cli import terminal
from cubake.errors import CubakeError, InputError, InputErrors, Interrupted

app = App(
    name="cubake",
    help="Reproducible packages for GPU software, from one recipe.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
for _name in (
    "init",
    "plan",
    "build",
    "lock",
    "shell",
    "inspect",
    "doctor",
    "verify",
    "test",
    "publish",
    "save",
    "merge",
    "ci",
    "fetch",
    "cache",
    "toolchains",
    "schema",
):
    app.command(f"cubake.cli.{_name}:{_name}", name=_name)  # by name, so only one is imported


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code."""
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        failure: CubakeError = InputError(str(error), "see `cubake --help`")
    except CubakeError as error:
        failure = error
    except KeyboardInterrupt:
        process.stop_all()
        failure = Interrupted()
    except BrokenPipeError:
        return 1
    except OSError as error:
        failure = CubakeError(f"{error.filename or 'a file'}: {error.strerror or error}")
    for each in failure.errors if isinstance(failure, InputErrors) else [failure]:
        terminal.say(str(each), "error", "bold red")
        if host.variable("GITHUB_ACTIONS"):
            from cubake.cli.annotations import report_error

            report_error(each)
    return failure.exit_code
