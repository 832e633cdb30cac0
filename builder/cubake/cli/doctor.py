"""Defines `cubake doctor`, which describes what this machine can build and run."""

from dataclasses import asdict
from pathlib import Path

from cubake.cli import terminal
from cubake.cli.progress import watching
from cubake.commands.doctor import Machine, examine
from cubake.spec.document import SCHEMA
from cubake.spec.workspace import load_workspace


def doctor(*, json: bool = False) -> None:
    """Describe this machine: its GPUs, whether it can sandbox a build, and its disk space.

    Example: `cubake doctor --json`

    Parameters
    ----------
    json
        Print the report as JSON.
    """
    with watching(1) as progress:
        machine = examine(load_workspace(Path.cwd()), progress)
    if json:
        terminal.print_json({"schema": SCHEMA, **asdict(machine)})
    else:
        terminal.table(["this machine", ""], _rows(machine))


def _rows(machine: Machine) -> list[list[str]]:
    used, free = terminal.size(machine.cache_size), terminal.size(machine.disk_free)
    gpus = [
        [
            f"GPU {n}",
            f"{g.name}, {g.arch}, {terminal.size(g.memory) if g.memory else 'shared memory'}",
        ]
        for n, g in enumerate(machine.gpus)
    ]
    amd = machine.amd_driver and f"amdgpu {machine.amd_driver}"
    runs = ", ".join(machine.toolchains)
    return [
        [
            "CPU",
            f"{machine.platform}, {machine.cores} cores, {terminal.size(machine.memory)} of memory",
        ],
        ["sandbox", "works" if machine.sandbox else machine.sandbox_problem or ""],
        ["images", f"need {' and '.join(machine.images_lack)}" if machine.images_lack else "ready"],
        [
            "cache",
            f"{machine.cache}: {used} used, {free} free",
        ],
        ["driver", "; ".join(filter(None, [machine.driver, amd, machine.gpu_problem]))],
        *(gpus or [["GPUs", "none; builds need none"]]),
        ["can run", runs],
    ]
