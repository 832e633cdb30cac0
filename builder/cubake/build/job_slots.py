"""The line of running jobs, of which only the first few build."""

import threading
from contextlib import suppress


class JobSlots:
    def __init__(self, count: int) -> None:
        self._count = count
        self._line: list[str] = []
        self._changed = threading.Condition()

    def join(self, job: str) -> bool:
        """Whether it may build now. Joining again keeps its place."""
        with self._changed:
            if job not in self._line:
                self._line.append(job)
            return job in self._line[: self._count]

    def wait(self, job: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.join(job))

    def leave(self, job: str) -> None:
        with self._changed, suppress(ValueError):
            self._line.remove(job)
            self._changed.notify_all()
