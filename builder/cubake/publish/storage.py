"""What a folder and a bucket have in common. Every write is whole, and conditional."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cubake import process
from cubake.errors import CubakeError, Location
from cubake.log import JobLog


@dataclass(frozen=True)
class Stored:
    content: bytes
    version: str


class Storage(Protocol):
    address: str
    finds_index_html: bool
    """Whether a request for `NAME/` gets `NAME/index.html`."""

    def read(self, key: str) -> Stored | None: ...

    def write(self, key: str, content: bytes, version: str | None) -> bool:
        """Replace that version, or with None create the key. False if it has changed since."""

    def sha256(self, key: str) -> str | None: ...

    def send(self, key: str, file: Path, sha256: str, log: JobLog) -> bool:
        """Create the key from a file of any size. False if someone else got in the way."""

    def fetch(self, key: str, file: Path, log: JobLog) -> bool:
        """False if there is no such key."""

    def discard_partial(self, key: str) -> None:
        """Remove what unfinished sends left, now that the key exists."""


def pieces(file: Path, sha256: str, size: int, log: JobLog) -> Iterator[bytes]:
    """The file's content. It raises instead of ending if that has changed since it was checked."""
    digest, total = hashlib.sha256(), file.stat().st_size
    with file.open("rb") as stream:
        while piece := stream.read(size):
            process.check_cancelled()
            digest.update(piece)
            yield piece
            log.detail(f"{stream.tell() / 1e6:.0f} of {total / 1e6:.0f} MB")
    if digest.hexdigest() != sha256:
        hint = "publish again when no build writes to its folder"
        raise CubakeError("changed while it was being sent", hint, Location(file))
