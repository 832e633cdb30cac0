"""Shows each job's current stage, as a live view on a terminal and as plain lines in a pipe."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cubake.cli import terminal
from cubake.cli.estimate import Estimate
from cubake.log import Reporter
from cubake.report.compile_time import duration

if TYPE_CHECKING:
    from rich.table import Table

_QUIET_SECONDS = 15
_SILENT_SECONDS = 60
"""A log gets a line this often about a compile that prints nothing."""


@dataclass
class _Row:
    """A `_Row` holds what the progress display shows of one running job."""

    stage: str = ""
    detail: str = ""
    started: float = field(default_factory=time.monotonic)
    printed: float = 0
    estimate: Estimate | None = None

    def enter(self, stage: str) -> None:
        self.stage, self.detail = stage, ""
        self.estimate = Estimate(time.monotonic()) if stage == "compile" else None

    def read(self, line: str) -> None:
        estimate = self.estimate
        self.detail = (estimate.read(line, time.monotonic()) if estimate else line)[:160]

    @property
    def progress(self) -> str:
        estimate = self.estimate
        return estimate.describe(time.monotonic()) if estimate else ""

    def print_line(self, job_id: str) -> None:
        self.printed = time.monotonic()
        terminal.message(": ".join(filter(None, [self.stage, self.progress, self.detail])), job_id)


class Progress(Reporter):
    """`Progress` is the `Reporter` that writes to stderr. Jobs call it from their own threads.

    `watching` makes one for a command. With `live`, rich draws it as a table of the running jobs.
    """

    def __init__(self, total: int, *, live: bool) -> None:
        self._total = total
        self._finished = 0
        self._rows: dict[str, _Row] = {}
        self._warned: set[str] = set()
        self._mutex = threading.Lock()
        self._live = live

    def stage(self, job_id: str, name: str) -> None:
        row = self._rows.setdefault(job_id, _Row())
        row.enter(name)
        self._print(job_id, row)

    def detail(self, job_id: str, text: str) -> None:
        if text and (row := self._rows.get(job_id)):
            row.read(text)
            if time.monotonic() - row.printed > _QUIET_SECONDS or text.startswith("Downloading"):
                self._print(job_id, row)

    def note(self, text: str) -> None:
        with self._mutex:
            terminal.message(text)

    def warn(self, text: str) -> None:
        with self._mutex:
            if text not in self._warned:
                self._warned.add(text)
                terminal.warn(text)

    def done(self, job_id: str, status: str, error: str) -> None:
        with self._mutex:
            self._rows.pop(job_id, None)
            self._finished += 1
            text = job_id
            if self._total:
                text += f" [{self._finished}/{self._total}]"
            if error:
                text += f": {error}"
            terminal.message(text, status, terminal.STYLES.get(status, ""))

    def remind(self, now: float) -> None:
        """Print a line for each job that has been compiling in silence."""
        for job_id, row in list(self._rows.items()):
            if row.estimate and now - row.printed >= _SILENT_SECONDS:
                row.detail = f"running for {duration(now - row.started)}"
                self._print(job_id, row)

    def __rich__(self) -> "Table":
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, None, None, None, 1):
            grid.add_column(no_wrap=True, ratio=ratio)
        for job_id, row in list(self._rows.items()):
            minutes, seconds = divmod(int(time.monotonic() - row.started), 60)
            grid.add_row(
                Text(job_id),
                Text(row.stage, "cyan"),
                f"{minutes}:{seconds:02}",
                Text(row.progress),
                Text(row.detail, "dim"),
            )
        return grid

    def _print(self, job_id: str, row: _Row) -> None:
        if not self._live:
            row.print_line(job_id)


@contextmanager
def _reminding(progress: Progress) -> Iterator[None]:
    ended = threading.Event()

    def remind() -> None:
        while not ended.wait(_QUIET_SECONDS):
            progress.remind(time.monotonic())

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def watching(total: int) -> Iterator[Progress]:
    """Show progress for the duration of the block. A `total` of 0 hides the count of jobs."""
    screen = terminal.console()
    if not (screen and screen.is_interactive):
        progress = Progress(total, live=False)
        with _reminding(progress):
            yield progress
        return
    from rich.live import Live

    progress = Progress(total, live=True)
    with Live(progress, console=screen, transient=True, redirect_stdout=False):
        yield progress
