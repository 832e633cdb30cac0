"""Chooses the machine of a cluster that a job is built on."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from cubake.build.job_slots import jobs_at_once
from cubake.plan.job import Job


@dataclass(eq=False)
class Capacity:
    """A machine's cores and memory, and what this run has given it to do."""

    cores: int
    memory: int
    running: dict[str, int] = field(default_factory=dict)
    """By job id, the memory of the largest compile of each job that it is building."""
    kernels: set[Hashable] = field(default_factory=set)
    """The kernel groups that it has compiled in this run."""

    def take(self, job: str, kernels: Hashable, memory: int) -> None:
        self.running[job] = memory
        self.kernels.add(kernels)

    def drop(self, job: str) -> None:
        del self.running[job]

    def has_room(self, memory: int) -> bool:
        free = self.memory - sum(self.running.values())
        return len(self.running) < jobs_at_once(self.cores) and memory <= free


C = TypeVar("C", bound=Capacity)


def count_kernels(jobs: Iterable[Job]) -> Counter[Hashable]:
    return Counter(job.kernel_group for job in jobs)


def choose(
    machines: Sequence[C], kernels: Hashable, memory: int, unplaced: Mapping[Hashable, int]
) -> C | None:
    """Return the machine for a job of the kernel group `kernels`, or None if it should wait.

    `unplaced` holds the kernel groups that no machine has begun.
    """
    able = [machine for machine in machines if machine.has_room(memory)]
    idle = [machine for machine in able if not machine.running]
    if not any(kernels in machine.kernels for machine in machines):
        choices = able
    else:
        choices = [machine for machine in able if kernels in machine.kernels]
        # A second machine compiles them again, which is worth it only if it would stand idle.
        if not choices or len(idle) > len(unplaced):
            choices += idle
    return min(choices, key=lambda machine: len(machine.running) / machine.cores, default=None)
