"""Writes what a CI system displays: folded logs, error annotations and a step's summary."""

import os
import secrets
import sys
from collections.abc import Sequence
from pathlib import Path

from cubake import host
from cubake.errors import CubakeError
from cubake.records.manifest import JobResult
from cubake.redaction import redact
from cubake.report.builds import as_markdown

_MOST_LINES = 2000


def report_build(results: Sequence[JobResult], output: Path) -> None:
    for number, job in enumerate(results):
        if job.status in ("built", "failed") and (output / job.log).is_file():
            _fold(number, f"{job.id}: {job.status}", output / job.log)
        if job.status == "failed":
            _annotate("error", job.error, title=job.id)
        for finding in job.findings:
            if finding.severity == "warning":
                _annotate("warning", str(finding), title=job.id)
    if host.variable("GITHUB_STEP_SUMMARY"):
        summarise(as_markdown(results))


def report_error(error: CubakeError) -> None:
    place = {}
    if error.location and isinstance(error.location.file, Path):
        root = host.variable("GITHUB_WORKSPACE") or "."
        place = {"file": os.path.relpath(error.location.file, root)}
        place["line"] = str(error.location.line or 1)
    _annotate("error", str(error), **place)


def summarise(markdown: str) -> None:
    if path := host.variable("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(markdown)


def _fold(number: int, title: str, log: Path) -> None:
    if host.variable("GITHUB_ACTIONS"):
        token = secrets.token_hex(16)  # a log's own lines must not be taken for commands
        around = f"::group::{title}\n::stop-commands::{token}", f"::{token}::\n::endgroup::"
    elif host.variable("GITLAB_CI"):
        mark = f"0:job{number}"
        around = (
            f"\x1b[0Ksection_start:{mark}[collapsed=true]\r\x1b[0K{title}",
            f"\x1b[0Ksection_end:{mark}\r\x1b[0K",
        )
    else:
        return
    lines = log.read_text(errors="replace").splitlines()[-_MOST_LINES:]
    print(around[0], *lines, around[1], sep="\n", file=sys.stderr)


def _annotate(level: str, message: str, **properties: str) -> None:
    if host.variable("GITHUB_ACTIONS"):
        pairs = ",".join(f"{key}={_escape(value, ':,')}" for key, value in properties.items())
        print(f"::{level} {pairs}::{_escape(redact(message))}", file=sys.stderr)


def _escape(text: str, more: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in f"%\r\n{more}" else c for c in text)
