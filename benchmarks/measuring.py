"""Timing commands, and taking turns between the sides of a comparison."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cubake.redaction import redact

MB = 2**20
_USUAL_RUNS = 5


class Invalid(Exception):
    """What was measured is not what the benchmark claims."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Invalid(problem)


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak: int
    """Bytes resident."""
    stdout: str = ""


@dataclass(frozen=True)
class Side:
    name: str
    run: Callable[[], Sample]
    slow: bool = False
    """It runs once, unless a number of runs is asked for."""


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: list[float]
    peak: int

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def measure(
    command: Sequence[str | Path],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    *,
    whole_tree: bool = False,
) -> Sample:
    """The peak is that of the largest process, or with `whole_tree` of all of them together."""
    launcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py"))]
    with tempfile.TemporaryDirectory() as folder:
        note, stdout, stderr = (Path(folder, name) for name in ("note", "stdout", "stderr"))
        together = 0
        with (
            stdout.open("w") as out,
            stderr.open("w") as err,
            subprocess.Popen(
                [*launcher, note, *command],
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            ) as child,
        ):
            while whole_tree and child.poll() is None:
                together = max(together, _resident_below(child.pid))
                time.sleep(0.02)
        if child.returncode:
            said = "\n".join(path.read_text(errors="replace")[-2000:] for path in (stdout, stderr))
            raise Invalid(redact(f"{' '.join(map(str, command))} failed:\n{said.strip()}"))
        seconds, largest = note.read_text().split()
        return Sample(
            float(seconds), max(int(largest), together), stdout.read_text(errors="replace")
        )


def warm_up(sides: Sequence[Side]) -> None:
    for side in sides:
        say(f"  warming up: {side.name}")
        side.run()


def interleave(sides: Sequence[Side], runs: int | None) -> list[Timing]:
    """The sides take turns, so that a drift in the machine's speed touches them all."""
    samples: dict[str, list[Sample]] = defaultdict(list)
    for turn in range(runs or _USUAL_RUNS):
        for side in sides:
            if runs or not (side.slow and turn):
                samples[side.name].append(sample := side.run())
                say(f"  run {turn + 1}: {side.name}: {sample.seconds:.2f} s")
    return [
        Timing(name, [sample.seconds for sample in taken], max(sample.peak for sample in taken))
        for name, taken in samples.items()
    ]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _resident_below(root: int) -> int:
    children, pages = defaultdict(list), {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError, IndexError):  # it has just ended
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            pages[pid] = int(fields[21])
            children[int(fields[1])].append(pid)
    tree = list(children[root])
    for pid in tree:
        tree += children[pid]
    return sum(pages[pid] for pid in tree) * os.sysconf("SC_PAGE_SIZE")
