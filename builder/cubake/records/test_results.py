"""Defines the results of `cubake test` on one target. They name each file by its hash."""

from pathlib import Path
from typing import Literal

from pydantic import FiniteFloat

from cubake.errors import InputError, Location
from cubake.records.manifest import Record, Versioned, is_inside, parse_record, read_record_file

FOLDER = "tests"
"""The folder, next to the manifest, that holds the test results."""


class StageResult(Record):
    """The result of one test stage on one artifact."""

    name: str
    status: Literal["passed", "flaky", "failed", "skipped"]
    attempts: int = 0
    seconds: FiniteFloat = 0
    error: str = ""
    summary: str = ""
    """The Markdown that the test stage wrote."""


class TestedFile(Record):
    """The results of all test stages on one artifact."""

    job: str
    path: str
    sha256: str
    status: Literal["passed", "flaky", "failed", "unfit"]
    """`unfit` means that the target cannot run the artifact, so it was not tried."""
    reason: str = ""
    stages: tuple[StageResult, ...] = ()
    log: str = ""


class TargetResult(Versioned):
    """The results of `cubake test` on one target, with the GPU and driver that it found."""

    target: str
    gpu: str | None = None
    arch: str | None = None
    driver: str | None = None
    error: str = ""
    """Why nothing could be tested."""
    artifacts: tuple[TestedFile, ...] = ()

    @property
    def failed(self) -> bool:
        return bool(self.error) or any(file.status == "failed" for file in self.artifacts)

    @property
    def ran_nothing(self) -> bool:
        return all(file.status == "unfit" for file in self.artifacts)


def result_files(target: str) -> list[str]:
    """Return the paths of a target's results as JSON, JUnit XML and Markdown."""
    return [f"{FOLDER}/{target}.{suffix}" for suffix in ("json", "xml", "md")]


def read_result(path: Path) -> TargetResult:
    result = parse_record(TargetResult, "a test result", read_record_file(path), Location(path))
    if not all(map(is_inside, [result.target, *(file.log for file in result.artifacts)])):
        raise InputError("names a file outside its folder", "remove it", Location(path))
    return result
