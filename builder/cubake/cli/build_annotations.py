"""Shows a build's results in a CI system: folded logs, annotations and a summary."""

import secrets
import sys
from collections.abc import Sequence
from pathlib import Path

from cubake import host
from cubake.cli.annotations import annotate, summarise
from cubake.records.manifest import JobResult
from cubake.report.builds import as_markdown

_MOST_LINES = 2000


def report_build(results: Sequence[JobResult], output: Path) -> None:
    for number, job in enumerate(results):
        if job.status in ("built", "compiled", "failed") and (output / job.log).is_file():
            _fold(number, f"{job.id}: {job.status}", output / job.log)
        if job.status == "failed":
            annotate("error", job.error, title=job.id)
        for finding in job.findings:
            if finding.severity == "warning":
                annotate("warning", str(finding), title=job.id)
    if host.variable("GITHUB_STEP_SUMMARY"):
        summarise(as_markdown(results))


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
