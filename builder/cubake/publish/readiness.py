"""Refuses a release that holds failed jobs, unchecked files or uncommitted edits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cubake.dist.read import DistContents, DistFile
from cubake.errors import CubakeError
from cubake.records.manifest import JobResult

_MOST_LISTED = 10


@dataclass(frozen=True)
class Allowances:
    """`Allowances` names the faults that the user accepts in a release."""

    failed: bool = False
    unchecked: bool = False
    uncommitted: bool = False


def require_ready(built: DistContents, allowed: Allowances) -> None:
    """Raise one error that names every fault which `allowed` does not cover."""
    problems, hints = [], []
    if built.unfinished and not allowed.failed:
        problems += _shortened([_why_unfinished(job) for job in built.unfinished])
        hints.append("build those jobs again, or publish the rest with --allow-failed")
    if (unchecked := _unchecked(built)) and not allowed.unchecked:
        problems += _shortened(unchecked)
        hints.append("build with checks, or pass `cubake test`, or give --allow-unchecked")
    if (uncommitted := _uncommitted(built.files)) and not allowed.uncommitted:
        problems += _shortened(uncommitted)
        hints.append("commit the edits and build again, or give --allow-uncommitted")
    if problems:
        lines = "".join(f"\n  {problem}" for problem in problems)
        raise CubakeError(f"nothing is published, because:{lines}", "; ".join(hints))


def _why_unfinished(job: JobResult) -> str:
    reason = job.error.partition("\n")[0]
    return f"{job.id} {'failed' if job.status == 'failed' else 'was skipped'}: {reason}"


def _unchecked(built: DistContents) -> list[str]:
    """Describe the files that were neither checked nor tested.

    A test installs and imports an unchecked file, so a passed test replaces the check.
    """
    tested = {
        file.sha256
        for result in built.tests
        for file in result.artifacts
        if file.status in ("passed", "flaky")
    }
    return [
        f"{_name(file)} was {file.job.unchecked or 'not checked: it was built with --no-check'}"
        for file in built.files
        if file.job
        and file.job.is_unchecked
        and file.artifact.kind != "sdist"  # an sdist has no check
        and file.artifact.sha256 not in tested
    ]


def _uncommitted(files: Iterable[DistFile]) -> list[str]:
    return [
        f"{_name(file)} was built from uncommitted edits to "
        + ", ".join(_shortened(file.job.uncommitted))
        for file in files
        if file.job and file.job.uncommitted
    ]


def _name(file: DistFile) -> str:
    return next(iter(file.artifact.tags), file.file.name)


def _shortened(items: Sequence[str]) -> list[str]:
    if len(items) <= _MOST_LISTED:
        return list(items)
    return [*items[:_MOST_LISTED], f"and {len(items) - _MOST_LISTED} more"]
