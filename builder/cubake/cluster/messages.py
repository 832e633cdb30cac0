"""What the client and the agent on a cluster's worker tell each other.

Inputs and outcomes travel as JSON, so that machines with different Pythons can read them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter

from cubake.build.inputs import JobInputs
from cubake.build.worker import Outcome

CHUNK = 4 * 2**20
"""The most bytes of files or of a log in one message."""
LEASE = 60
"""An agent that hears nothing for this many seconds takes its client for dead."""

T = TypeVar("T")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Chunk:
    """The next part of a file that is being sent, or a link."""

    name: str
    content: bytes = b""
    executable: bool = False
    link: str | None = None


@dataclass(frozen=True)
class SentFiles:
    """Where an agent finds one of the file sets that a job's inputs name by hash."""

    folder: str
    """The hash under which the folder was sent."""
    name: str = ""
    """If the inputs name a single file, its name in that folder."""


@dataclass(frozen=True)
class BuildRequest:
    """Asks an agent for `Worker.build`, or for `Worker.finish` if it holds what was `built`."""

    inputs: JobInputs
    built: Outcome | None
    files: dict[str, SentFiles]
    compile_history: str
    """The client's measurements of such compiles, for a worker that has none of its own."""


@dataclass(frozen=True)
class BuildReply:
    """An agent's answer to a `BuildRequest`."""

    outcome: Outcome
    log_sha256: str
    compile_history: str


@dataclass(frozen=True)
class WorkerUpdate:
    """What has happened to a job since the client last asked."""

    log: bytes
    events: list[tuple[str, str]]
    """Each is `stage`, `detail` or `warn`, with its text."""
    reply: bytes | None
    """The `BuildReply` as JSON, once the step has ended and all of its log has been sent."""


def to_json(message: object) -> bytes:
    # Some of a recipe's keys mean one thing when they are written, and another by default.
    return _adapter(type(message)).dump_json(message, exclude_unset=True, by_alias=True)


def from_json(kind: type[T], content: bytes) -> T:
    message: T = _adapter(kind).validate_json(content)
    return message
