"""What the client and a worker's agent tell each other."""

import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from cubake.build.context import Options
from cubake.build.inputs import Inputs
from cubake.records.manifest import Artifact, CacheStats, Finding, JobResult

CHUNK = 4 * 2**20
"""The most bytes of files or of a log in one message."""

LEASE = 60
"""An agent that hears nothing for this many seconds takes its client for dead."""


@dataclass(frozen=True)
class Chunk:
    """The next part of a file, or a link."""

    name: str
    content: bytes = b""
    executable: bool = False
    link: str | None = None


@dataclass(frozen=True)
class Order:
    inputs: Inputs
    options: Options
    epoch: int
    provenance: str
    trees: dict[str, str]
    """The keys of what was sent: by the field of `inputs`, `containerfile`, or a needed job."""
    needs: dict[str, JobResult]
    costs: str


@dataclass(frozen=True)
class Ending:
    artifacts: tuple[Artifact, ...]
    compiles: CacheStats
    findings: list[Finding]
    error: str
    exit_code: int
    log_sha256: str
    costs: str


@dataclass(frozen=True)
class News:
    log: bytes
    events: list[tuple[str, str]] = field(default_factory=list)
    """Each is `stage`, `detail` or `warn`, with its text."""
    learned: dict[str, list[str]] | None = None
    """Requirements that the job waits to have locked."""
    ending: Ending | None = None


def encode(message: object) -> bytes:
    """A pickle that another Python can load."""
    _Pickler(stream := io.BytesIO()).dump(message)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # Python 3.13 names its paths' classes by a module that earlier ones lack.
        if isinstance(value, PurePath):
            return _path, (str(value), isinstance(value, Path))
        return NotImplemented


def _path(text: str, concrete: bool) -> PurePath:
    return Path(text) if concrete else PurePath(text)
