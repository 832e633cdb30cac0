"""Progress by job and stage: a live view on a terminal, plain lines in a pipe."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cubake.cli import terminal
from cubake.log import Reporter

if TYPE_CHECKING:
    from rich.table import Table

_QUIET_SECONDS = 15


@dataclass
class _Row:
    stage: str = ""
    detail: str = ""
    started: float = field(default_factory=time.monotonic)
    printed: float = 0


class Progress(Reporter):
    def __init__(self, total: int, *, live: bool) -> None:
        self._total = total
        self._finished = 0
        self._rows: dict[str, _Row] = {}
        self._warned: set[str] = set()
        self._mutex = threading.Lock()
        self._live = live

    def stage(self, job_id: str, name: str) -> None:
        row = self._rows.setdefault(job_id, _Row())
        row.stage, row.detail = name, ""
        self._print(job_id, row)

    def detail(self, job_id: str, text: str) -> None:
        if text and (row := self._rows.get(job_id)):
            row.detail = text[:160]
            if time.monotonic() - row.printed > _QUIET_SECONDS or text.startswith("Downloading"):
                self._print(job_id, row)

    def warn(self, text: str) -> None:
        with self._mutex:
            if text not in self._warned:
                self._warned.add(text)
                terminal.warn(text)

    def done(self, job_id: str, status: str, error: str) -> None:
        with self._mutex:
            self._rows.pop(job_id, None)
            self._finished += 1
            text = (
                job_id
                + f" [{self._finished}/{self._total}]" * bool(self._total)
                + f": {error}" * bool(error)
            )
            terminal.message(text, status, terminal.STYLES.get(status, ""))

    def __rich__(self) -> "Table":
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, None, None, 1):
            grid.add_column(no_wrap=True, ratio=ratio)
        for job_id, row in list(self._rows.items()):
            minutes, seconds = divmod(int(time.monotonic() - row.started), 60)
            grid.add_row(
                Text(job_id),
                Text(row.stage, "cyan"),
                f"{minutes}:{seconds:02}",
                Text(row.detail, "dim"),
            )
        return grid

    def _print(self, job_id: str, row: _Row) -> None:
        if not self._live:
            row.printed = time.monotonic()
            terminal.message(row.stage + f": {row.detail}" * bool(row.detail), job_id)


@contextmanager
def watching(total: int) -> Iterator[Progress]:
    screen = terminal.console()
    if not (screen and screen.is_interactive):
        yield Progress(total, live=False)
        return
    from rich.live import Live

    progress = Progress(total, live=True)
    with Live(progress, console=screen, transient=True, redirect_stdout=False):
        yield progress
