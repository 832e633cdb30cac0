"""Where a job's stages report: its log file, and whoever is watching."""

from pathlib import Path

from cubake.redaction import redact


class Watcher:
    """Is told how work goes. This one ignores it; the command line's shows it."""

    def stage(self, subject: str, name: str) -> None:
        """`subject`, usually a job's id, has entered a stage."""

    def detail(self, subject: str, text: str) -> None:
        """Passing progress within the stage, such as bytes downloaded."""

    def warn(self, text: str) -> None:
        """Something that the user should know, once."""

    def done(self, subject: str, status: str, error: str) -> None:
        """`subject` has ended."""


class Journal:
    def __init__(self, subject: str, watcher: Watcher, log: Path | None = None) -> None:
        self.subject = subject
        self._watcher = watcher
        self._log = log
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text("")

    def write(self, text: str) -> None:
        if self._log:
            with self._log.open("a", encoding="utf-8", errors="replace") as log:
                log.write(redact(text).rstrip("\n") + "\n")

    def stage(self, name: str) -> None:
        self.write(f"\n== {self.subject}: {name}")
        self._watcher.stage(self.subject, name)

    def detail(self, text: str) -> None:
        self._watcher.detail(self.subject, redact(text))

    def warn(self, text: str) -> None:
        self.write(f"warning: {text}")
        self._watcher.warn(redact(text))
