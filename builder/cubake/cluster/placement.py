"""Which worker a job goes to."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from cubake.build.job_slots import jobs_at_once
from cubake.plan.job import Job


@dataclass(eq=False)
class Capacity:
    cores: int
    memory: int
    running: dict[str, int] = field(default_factory=dict)
    """By job, the memory of its largest compile."""
    kernels: set[Hashable] = field(default_factory=set)
    """Those that it has compiled in this run."""

    def has_room(self, memory: int) -> bool:
        free = self.memory - sum(self.running.values())
        return len(self.running) < jobs_at_once(self.cores) and memory <= free


C = TypeVar("C", bound=Capacity)


def count_kernels(jobs: Iterable[Job]) -> Counter[Hashable]:
    return Counter(job.kernel_group for job in jobs)


def choose(
    workers: Sequence[C], kernels: Hashable, memory: int, unplaced: Mapping[Hashable, int]
) -> C | None:
    """None to wait. `unplaced` holds the kernels that no worker has begun."""
    able = [worker for worker in workers if worker.has_room(memory)]
    idle = [worker for worker in able if not worker.running]
    if not any(kernels in worker.kernels for worker in workers):
        choices = able
    else:
        homes = [worker for worker in able if kernels in worker.kernels]
        # A second worker compiles them again, which is worth it only if it would stand idle.
        choices = homes + idle * (not homes or len(idle) > len(unplaced))
    return min(choices, key=lambda worker: len(worker.running) / worker.cores, default=None)
