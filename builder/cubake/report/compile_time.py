"""Sums up the compile time that jobs spent and avoided, for the terminal, CI and the report."""

from collections.abc import Sequence

from cubake.records.manifest import JobResult, SlowFile


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def totals(jobs: Sequence[JobResult]) -> str:
    """Return the processor time spent and avoided, or nothing if there was none."""
    spent = sum(job.compile_time.spent for job in jobs)
    avoided = sum(job.compile_time.avoided for job in jobs)
    return f"{duration(spent)} spent, {duration(avoided)} avoided" if spent or avoided else ""


def slowest(jobs: Sequence[JobResult], count: int) -> list[tuple[JobResult, SlowFile]]:
    """Return the slowest files. One that several jobs compiled is given with its slowest job."""
    found = [(job, file) for job in jobs for file in job.compile_time.slowest]
    by_file: dict[tuple[str, str], tuple[JobResult, SlowFile]] = {}
    for job, file in sorted(found, key=lambda pair: -pair[1].seconds):
        by_file.setdefault((job.recipe, file.source), (job, file))
    return list(by_file.values())[:count]
