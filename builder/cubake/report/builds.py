"""Formats a build's results as Markdown, for a CI step's summary."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from cubake.records.manifest import JobResult
from cubake.report.compile_time import duration, slowest, totals
from cubake.report.tests import fenced

_MOST_FAILURES = 20  # GitHub drops a step's summary of over 1 MiB


def as_markdown(results: Sequence[JobResult]) -> str:
    rows = ["| Job | Result | Time | Cache hits | Artifacts |", "|---|---|---|---|---|"]
    for job in results:
        hits, total = job.compiles.hits, job.compiles.hits + job.compiles.misses
        names = (n for a in job.artifacts for n in a.tags or [PurePosixPath(a.path).name])
        cache_hits = f"{hits}/{total}" if total else ""
        cells = [f"`{job.id}`", job.status, f"{job.seconds:.0f} s", cache_hits]
        rows.append(f"| {' | '.join(cells)} | {'<br>'.join(f'`{name}`' for name in names)} |")
    failed = [job for job in results if job.status == "failed"][:_MOST_FAILURES]
    details = [f"### `{job.id}`\n\n{fenced(job.error)}" for job in failed]
    times = [f"Compile time: {summed}."] if (summed := totals(results)) else []
    if slow := slowest(results, 5):
        named = (f"`{file.source}` ({duration(file.seconds)})" for _, file in slow)
        times.append(f"The slowest files: {', '.join(named)}.")
    return "\n\n".join(["## Build", "\n".join(rows), *times, *details]) + "\n\n"
