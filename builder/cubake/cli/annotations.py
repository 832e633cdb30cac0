"""Writes GitHub Actions annotations, and the summary of a workflow's step."""

import os
import sys
from pathlib import Path

from cubake import host
from cubake.errors import CubakeError
from cubake.redaction import redact


def report_error(error: CubakeError) -> None:
    place = {}
    if error.location and isinstance(error.location.file, Path):
        root = host.variable("GITHUB_WORKSPACE") or "."
        place = {"file": os.path.relpath(error.location.file, root)}
        place["line"] = str(error.location.line or 1)
    annotate("error", str(error), **place)


def summarise(markdown: str) -> None:
    if path := host.variable("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(markdown)


def annotate(level: str, message: str, **properties: str) -> None:
    if host.variable("GITHUB_ACTIONS"):
        pairs = ",".join(f"{key}={_escape(value, ':,')}" for key, value in properties.items())
        print(f"::{level} {pairs}::{_escape(redact(message))}", file=sys.stderr)


def _escape(text: str, more: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in f"%\r\n{more}" else c for c in text)
