"""Distributes a plan's jobs among CI runners, as the entries of a GitHub Actions matrix."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from cubake import files
from cubake.errors import InputError
from cubake.plan import images
from cubake.plan.job import Job
from cubake.spec.ci import Ci

LIMIT = 256
"""GitHub allows at most this many jobs in one matrix."""

Group = list[Job]


@dataclass(frozen=True)
class Runner:
    """A `Runner` is one kind of CI machine: its labels, its container and its toolkit's path."""

    labels: tuple[str, ...]
    container: str
    toolkit: str


def make_matrix(jobs: Sequence[Job], ci: Ci) -> tuple[list[dict[str, object]], dict[str, str]]:
    """Return the matrix entries, and the reason for each job that no runner can build."""
    left_out = {job.id: reason for job in jobs if (reason := _why_unbuildable(job, ci))}
    by_runner: dict[Runner, list[Group]] = {}
    for group in _sharing_kernels([job for job in jobs if job.id not in left_out]):
        by_runner.setdefault(_runner(group, ci), []).append(group)
    entries = [
        _entry(group, runner)
        for runner, count in _shares(by_runner).items()
        for group in _packed(by_runner[runner], count)
    ]
    return entries, left_out


def _why_unbuildable(job: Job, ci: Ci) -> str:
    for each in (job, *job.all_dependencies):
        toolchain = each.cell.toolchain
        if not (toolchain.config.needs_toolkit and images.compiles(each)):
            continue
        if each.cell.sdist:
            return f"an sdist cannot be made with {toolchain.name}; list another toolchain first"
        if toolchain.name not in ci.toolkit:
            return (
                f"{toolchain.name} cannot be downloaded; give its path and container in "
                f'[ci.toolkit."{toolchain.name}"]'
            )
    return ""


def _kernels(job: Job) -> str:
    """Return a key that is equal for the jobs that compile the same kernels."""
    cell = job.cell
    return job.id if cell.sdist else f"{job.recipe.name}/{cell.toolchain.name}-{cell.platform}"


def _sharing_kernels(jobs: Sequence[Job]) -> list[Group]:
    """Group the jobs that share kernels.

    A job also joins the group of its dependencies, so that no job is built twice and no runner
    waits.
    """
    joined: dict[str, str] = {}

    def leader(job: Job) -> str:
        key = _kernels(job)
        while key in joined:
            key = joined[key]
        return key

    for job in jobs:
        for dependency in job.dependencies:
            if leader(job) != leader(dependency):
                joined[leader(job)] = leader(dependency)
    groups: dict[str, Group] = {}
    for job in jobs:
        groups.setdefault(leader(job), []).append(job)
    return list(groups.values())


def _runner(group: Group, ci: Ci) -> Runner:
    native = any(
        job.cell.platform == "aarch64"
        and ("image" in job.outputs or not job.cell.toolchain.config.cross_packages)
        for job in group
    )
    labels, container = ci.runs_on_aarch64 if native else ci.runs_on, ci.container or ""
    for job in group:
        if not images.compiles(job) or job.cell.sdist:
            continue
        if toolkit := ci.toolkit.get(job.cell.toolchain.name):
            return Runner(toolkit.runs_on or labels, toolkit.container or container, toolkit.path)
    return Runner(labels, container, "")


def _shares(by_runner: dict[Runner, list[Group]]) -> dict[Runner, int]:
    """Return how many entries each kind of runner gets.

    Over the limit, the kind with the most entries gives some up.
    """
    if len(by_runner) > LIMIT:
        raise InputError(f"the jobs need over {LIMIT} kinds of runner", "narrow ci.recipes")
    shares = {runner: len(groups) for runner, groups in by_runner.items()}
    for _ in range(sum(shares.values()) - LIMIT):
        shares[max(shares, key=shares.__getitem__)] -= 1
    return shares


def _packed(groups: list[Group], count: int) -> list[Group]:
    """Merge `groups` into at most `count` groups of similar size."""
    if len(groups) <= count:
        return groups
    bins: list[tuple[int, int, Group]] = [(0, index, []) for index in range(count)]
    for group in sorted(groups, key=len, reverse=True):
        size, index, jobs = bins[0]
        heapq.heapreplace(bins, (size + len(group), index, [*jobs, *group]))
    return [jobs for _, _, jobs in sorted(bins, key=lambda each: each[1])]


def _entry(group: Group, runner: Runner) -> dict[str, object]:
    first, *others = dict.fromkeys(map(_kernels, group))
    # The merged ids are listed too, so that the runner's plan merges the jobs as this plan did.
    ids = [id for job in group for id in (job.id, *job.merged_ids)]
    toolchains = sorted({f"{job.cell.toolchain.name}-{job.cell.platform}" for job in group})
    return {
        "name": f"{first} and {len(others)} more" if others else first,
        # The key names the runner's upload and its cache, so it must not change from run to run.
        "key": f"{first.replace('/', '-')[:80]}-{files.digest(first)[:6]}",
        "toolchains": "_".join(toolchains)[:200],
        "only": ",".join(ids),
        "runs-on": list(runner.labels),
        "container": runner.container,
        "toolkit": runner.toolkit,
    }
