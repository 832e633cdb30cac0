"""Text for people goes to stderr, and JSON to stdout."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cubake.journal import redact

console = Console(stderr=True, highlight=False, markup=False, emoji=False)

STYLES = dict.fromkeys(("built", "cached", "passed"), "green") | {"failed": "bold red"}
STYLES |= dict.fromkeys(("skipped", "flaky"), "yellow")


def say(text: str, label: str = "", style: str = "") -> None:
    console.print(
        Text.assemble((f"{label}: " if label else "", style), redact(text)), soft_wrap=True
    )


def warn(text: str) -> None:
    say(text, "warning", "yellow")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = Table(*headings, box=None, pad_edge=False, header_style="bold")
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*(Text(cell, STYLES.get(cell, "")) for cell in row))
    # A log has no width, and its lines are searched.
    shown = console if console.is_terminal else Console(width=1000, color_system=None)
    with shown.capture() as captured:
        shown.print(grid)
    console.file.write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))


def emit(data: object) -> None:
    json.dump(data, sys.stdout, indent=2)
    print()


def size(bytes: int) -> str:
    power = 3 if bytes >= 2**30 else 2 if bytes >= 2**20 else 1
    return f"{bytes / 1024**power:.1f} {' KMG'[power]}iB"
