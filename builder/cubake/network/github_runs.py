"""Downloads the artifacts of an earlier GitHub Actions run, for `cubake test --run`."""

from contextlib import suppress
from pathlib import Path

from cubake import files, host, process
from cubake.errors import CommandError, CubakeError, InputError, Location
from cubake.log import JobLog


def download_run(id: str, folder: Path, log: JobLog) -> None:
    """Download each artifact into a subfolder. gh knows the repository and the user's login."""
    if not id.isdecimal():
        hint = "give the number in its address"
        raise InputError(f"{id!r} is not a run's id", hint, Location("--run"))
    if (gh := host.program("gh")) is None:
        raise CubakeError("--run needs GitHub's gh, which is not on PATH", "install gh")
    command, env = [gh, "run", "download", id, "--dir"], host.environment()
    try:
        # A generated workflow's `dist` holds all of its other uploads.
        with suppress(CommandError):
            process.run([*command, folder / "dist", "--name", "dist"], env=env, log=log)
            return
        files.remove(folder / "dist")
        process.run([*command, folder], env=env, log=log)
    except CommandError as error:
        raise CubakeError(
            f"the artifacts of run {id} could not be downloaded:\n{error.output.strip()}",
            "they may have expired; gh needs a login or GH_TOKEN, and GH_REPO outside a clone",
        ) from None
