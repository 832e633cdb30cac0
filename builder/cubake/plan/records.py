"""What stages return, and what the manifest holds."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cubake.errors import InputError, Location
from cubake.spec.document import SCHEMA


class Record(BaseModel):
    # Fields that a later release adds must survive a merge by this one.
    model_config = ConfigDict(frozen=True, extra="allow", serialize_by_alias=True, defer_build=True)


class Finding(Record):
    rule: str
    severity: Literal["error", "warning"]
    member: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.rule, self.member, self.message]))


class Artifact(Record):
    kind: Literal["wheel", "sdist", "conda", "image"]
    path: str
    """Relative to the manifest's folder."""
    sha256: str
    tags: tuple[str, ...] = ()


class Compiles(Record):
    hits: int = 0
    misses: int = 0


class JobResult(Record):
    id: str
    status: Literal["built", "cached", "failed", "skipped"]
    seconds: float = 0
    started: float = 0
    """The Unix time at which its work began."""
    worker: str = ""
    """The cluster's worker that ran it."""
    compiles: Compiles = Field(default_factory=Compiles)
    artifacts: tuple[Artifact, ...] = ()
    findings: tuple[Finding, ...] = ()
    log: str = ""
    date: str = ""
    """The run's `{date}`."""
    axes: dict[str, str] = {}
    toolchain_tag: str = ""
    digest: str = ""
    sandbox: bool = True
    checked: bool = False
    unchecked: str = ""
    """Why a check that was wanted could not run."""
    toolkit: str | None = None
    installed_framework: str | None = None
    """The versions of what came from this machine."""
    error: str = ""


class Manifest(Record):
    version: int = Field(default=1, alias="schema")
    jobs: tuple[JobResult, ...] = ()


def is_inside(path: str) -> bool:
    """Whether a path of a record stays in the record's folder."""
    return not path.startswith("/") and ".." not in path.split("/")


def unreadable(
    what: str, content: bytes, error: ValidationError | None, where: Location
) -> InputError:
    """A newer schema may have any shape, so its number is looked for first."""
    schema = re.search(rb'"schema"\s*:\s*(\d{1,9})\b', content)
    if schema and int(schema[1]) > SCHEMA:
        return InputError(f"has schema {int(schema[1])}", "upgrade cubake", where)
    first = error.errors()[0] if error else None
    cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}" if first else "keys are missing"
    message = f"is not {what} of cubake's: {cause.strip()}"
    return InputError(message, "remove it, or choose another folder", where)
