"""The sandbox of a failed job, kept on disk so that `cubake shell` can open it again."""

import json
from dataclasses import dataclass
from pathlib import Path

from cubake import files
from cubake.sandbox.box import Sandbox

_FILE = "sandbox.json"


@dataclass(frozen=True)
class Kept:
    job: str
    command: list[str]
    """To be followed by what to run inside."""
    env: dict[str, str]
    cwd: str | None
    mounted: list[str]
    turns: str | None
    """The folder where compiles look for the scheduler's socket."""


def keep(box: Sandbox, job: str, start: str, work: Path) -> None:
    """Note how to enter `box`, in its mount called `start`."""
    kept = Kept(
        job=job,
        command=list(map(str, box.wrap([], box[start]))),
        env=box.environment(),
        cwd=None if box.ground.isolated else str(box[start]),
        mounted=[str(mount.host) for name, mount in box.mounts.items() if name != "turns"],
        turns=str(box.host("turns")) if "turns" in box.mounts else None,
    )
    files.write_text(work / _FILE, json.dumps(vars(kept)))


def is_kept(work: Path) -> bool:
    return (work / _FILE).exists()


def all_kept(area: Path) -> list[Kept]:
    """Newest first."""
    found = sorted(area.glob(f"*/{_FILE}"), key=lambda file: -file.stat().st_mtime)
    return [Kept(**json.loads(file.read_bytes())) for file in found]
