"""Describes one step of a compile, and what came of running it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    """One command, with the intermediate files that it reads and those that later steps need."""

    tool: str
    """Such as `preprocess`, `cudafe++`, `cicc`, `ptxas`, `fatbinary` or `host`."""
    command: list[str]
    inputs: list[str]
    outputs: list[str]
    arch: str = ""

    @property
    def label(self) -> str:
        return f"{self.tool}-{self.arch}" if self.arch else self.tool

    def value(self, option: str) -> str:
        return self.command[self.command.index(option) + 1]


@dataclass(frozen=True)
class StepResult:
    """What a step printed and made. `files` holds its outputs' content, if they were collected."""

    status: int
    output: bytes
    seconds: float
    """Processor time."""
    peak_memory: int = 0
    written_at: list[float] = field(default_factory=list)
    """For each output, the share of the run that had passed when it was written."""
    files: list[bytes] = field(default_factory=list)


class NotSplit(Exception):
    """The command is to go to the compiler as it is. The message says why."""


class StepFailed(Exception):
    """A step ended with an error, which its result's output describes."""

    def __init__(self, result: StepResult) -> None:
        self.result = result


def read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write_file(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
