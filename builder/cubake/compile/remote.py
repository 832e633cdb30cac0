"""A compile cache that machines share: ccache's remote storage, as the sandbox reaches it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cubake.journal import Journal
from cubake.sandbox.box import Sandbox


@dataclass(frozen=True)
class Remote:
    place: Path

    @property
    def is_folder(self) -> bool:
        return True


def parse_remote(text: str) -> Remote:
    return Remote(Path(text.removeprefix("file:")).absolute())


@contextmanager
def attach(remote: Remote, box: Sandbox, journal: Journal) -> Iterator[str]:
    """Give the value of CCACHE_REMOTE_STORAGE for the ccache in `box`."""
    yield f"file:{box.mount('remote', remote.place, writable=True)}"
