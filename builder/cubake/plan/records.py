"""What stages return, and what the manifest holds."""

import codecs
import re
from collections.abc import Set
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from cubake.errors import InputError, Location
from cubake.spec.document import SCHEMA


class Record(BaseModel):
    # Fields that a later release adds must survive a merge by this one.
    model_config = ConfigDict(frozen=True, extra="allow", serialize_by_alias=True, defer_build=True)


class Versioned(Record):
    """One that is a whole file."""

    version: int = Field(default=SCHEMA, alias="schema")


R = TypeVar("R", bound=Versioned)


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
    seconds: FiniteFloat = 0
    started: FiniteFloat = 0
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
    uncommitted: tuple[str, ...] = ()
    """The files of the job's inputs that differ from their git checkout's commit."""
    error: str = ""


class Manifest(Versioned):
    jobs: tuple[JobResult, ...] = ()


def is_inside(path: str) -> bool:
    """Whether a path of a record stays in the record's folder."""
    return not path.startswith("/") and "\0" not in path and ".." not in path.split("/")


def parse_record(
    model: type[R], what: str, content: bytes, where: Location, required: Set[str] = frozenset()
) -> R:
    """A JSON file that has a `schema`. `what` names it in errors."""
    try:
        record = model.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        # A newer schema may have any shape, so its number is looked for first.
        if schema := re.search(rb'"schema"\s*:\s*(\d{1,9})\b', content):
            _check_schema(int(schema[1]), where)
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
    else:
        _check_schema(record.version, where)
        if required <= record.model_fields_set:
            return record
        cause = "keys are missing"
    hint = "remove it, or choose another folder"
    raise InputError(f"is not {what} of cubake's: {cause}", hint, where)


def _check_schema(schema: int, where: Location) -> None:
    if schema > SCHEMA:
        raise InputError(f"has schema {schema}", "upgrade cubake", where)
