"""Saves a job's sandbox in its work folder, so that `cubake shell` can open it after a failure."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

from cubake import files
from cubake.sandbox.spec import SandboxSpec

_FILE = "sandbox.json"


@dataclass(frozen=True)
class SavedSandbox:
    """A `SandboxSpec` as `sandbox.json` holds it, ready to run. The fields are the file's keys."""

    job: str
    command: list[str]
    """The bubblewrap command line, to be followed by the command to run inside."""
    env: dict[str, str]
    cwd: str | None
    """The folder to start in, or None if bubblewrap changes to it."""
    mounted: list[str]
    """The host's paths that must still exist."""
    sockets: str | None
    """The folder in which compiles look for the compile server's socket."""

    @property
    def has_network(self) -> bool:
        return "--share-net" in self.command


def save_sandbox(spec: SandboxSpec, job: str, cwd: Path) -> None:
    """Save `spec` in the work folder that holds its scratch folder. A shell starts in `cwd`."""
    sockets = spec.mounts.get("sockets")
    saved = SavedSandbox(
        job=job,
        command=list(map(str, spec.command_line([], cwd))),
        env=spec.environment(),
        cwd=None if spec.isolated else str(cwd),
        mounted=[str(mount.host) for mount in spec.mounts.values() if mount is not sockets],
        sockets=str(sockets.host) if sockets else None,
    )
    files.write_text(spec.scratch.parent / _FILE, json.dumps(vars(saved)))


def is_saved(work: Path) -> bool:
    return (work / _FILE).exists()


def saved_sandboxes(folder: Path) -> list[SavedSandbox]:
    """Return the saved sandboxes of the work folders in `folder`, newest first."""
    found = sorted(folder.glob(f"*/{_FILE}"), key=lambda file: -file.stat().st_mtime)
    saved = (json.loads(file.read_bytes()) for file in found)
    keys = {field.name for field in fields(SavedSandbox)}
    # Another release of cubake may have left a file with other keys in the cache.
    return [SavedSandbox(**data) for data in saved if data.keys() == keys]
