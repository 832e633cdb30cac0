"""The sandbox of a failed job, kept on disk so that `cubake shell` can open it again."""

import json
from dataclasses import dataclass
from pathlib import Path

from cubake import files
from cubake.sandbox.spec import Sandbox

_FILE = "sandbox.json"


@dataclass(frozen=True)
class SavedSandbox:
    job: str
    command: list[str]
    """To be followed by what to run inside."""
    env: dict[str, str]
    cwd: str | None
    mounted: list[str]
    turns: str | None
    """The folder where compiles look for the scheduler's socket."""


def save_sandbox(sandbox: Sandbox, job: str, start: str, work: Path) -> None:
    """Note how to enter `box`, in its mount called `start`."""
    kept = SavedSandbox(
        job=job,
        command=list(map(str, sandbox.wrap([], sandbox[start]))),
        env=sandbox.environment(),
        cwd=None if sandbox.isolation.isolated else str(sandbox[start]),
        mounted=[str(mount.host) for name, mount in sandbox.mounts.items() if name != "turns"],
        turns=str(sandbox.host("turns")) if "turns" in sandbox.mounts else None,
    )
    files.write_text(work / _FILE, json.dumps(vars(kept)))


def is_saved(work: Path) -> bool:
    return (work / _FILE).exists()


def saved_sandboxes(area: Path) -> list[SavedSandbox]:
    """Newest first."""
    found = sorted(area.glob(f"*/{_FILE}"), key=lambda file: -file.stat().st_mtime)
    return [SavedSandbox(**json.loads(file.read_bytes())) for file in found]
