"""Limits how many jobs compile at once. Jobs without a slot may still download."""

import threading
from contextlib import suppress

_MOST_JOBS = 8


def jobs_at_once(cores: int) -> int:
    """Return one more than `cores`, so that packaging or a check overlaps with the compiles."""
    return 1 if cores == 1 else min(cores + 1, _MOST_JOBS)


class JobSlots:
    """A queue of job ids, of which the first `count` have a slot."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._queue: list[str] = []
        self._changed = threading.Condition()

    def join(self, job: str) -> bool:
        """Add the job to the queue unless it is there, and return whether it has a slot."""
        with self._changed:
            if job not in self._queue:
                self._queue.append(job)
            return job in self._queue[: self.count]

    def wait(self, job: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.join(job))

    def leave(self, job: str) -> None:
        with self._changed, suppress(ValueError):
            self._queue.remove(job)
            self._changed.notify_all()
