"""Results and their targets, as text, as JSON and as a chart."""

import operator
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from benchmarks.measuring import Timing
from cubake import host

_RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass(frozen=True)
class Target:
    relation: Literal["<", "<=", "=", ">=", ">"]
    bound: float


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: Target | None = None
    unit: str = "x"

    @property
    def missed(self) -> bool:
        target = self.target
        return target is not None and not _RELATIONS[target.relation](self.value, target.bound)


@dataclass(frozen=True)
class Result:
    title: str
    timings: list[Timing]
    figures: list[Figure]
    charted: bool = False


class Report(BaseModel):
    hardware: str
    tiny: bool
    results: dict[str, Result] = {}

    @property
    def missed(self) -> int:
        return sum(figure.missed for result in self.results.values() for figure in result.figures)

    @property
    def conditions(self) -> str:
        return self.hardware + ". Tiny sizes: the figures mean nothing" * self.tiny


def hardware() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    name = model[1] if model else host.machine()
    return f"{host.cores()} cores of {name}, {host.memory() / 2**30:.0f} GB"


def as_text(report: Report) -> str:
    lines = [report.conditions]
    for result in report.results.values():
        lines += ["", result.title, *map(_timing, result.timings), *map(_figure, result.figures)]
    targets = sum(bool(f.target) for result in report.results.values() for f in result.figures)
    return "\n".join([*lines, "", f"{targets - report.missed} of {targets} targets met"])


def _timing(timing: Timing) -> str:
    runs = timing.seconds
    spread = f"median of {len(runs)}, {min(runs):.2f} to {max(runs):.2f}"
    return f"  {timing.name:48}{timing.median:8.2f} s   {spread if runs[1:] else 'run once'}"


def _figure(figure: Figure) -> str:
    digits = 2 if figure.unit in ("x", " s") else 0
    line = f"  {figure.name:48}{figure.value:8.{digits}f}{figure.unit:5}"
    if target := figure.target:
        wanted = f"{target.relation} {target.bound:g}{figure.unit}"
        line += f"target {wanted:12}{'MISSED' if figure.missed else 'met'}"
    return line.rstrip()


def as_svg(report: Report) -> str:
    """A bar for each median. Each group has its own scale, from zero."""
    width, left, longest, step = 720, 270, 380, 22
    parts, y = [], 4

    def text(x: float, words: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>')

    for result in (result for result in report.results.values() if result.charted):
        y += step
        text(12, result.title, 'font-weight="bold"')
        slowest = max(timing.median for timing in result.timings)
        for timing in sorted(result.timings, key=lambda timing: timing.median):
            y += step
            length = longest * timing.median / slowest
            color = "#1f6fb5" if timing.name.startswith("cubake") else "#aab1b8"
            text(left - 8, timing.name, 'text-anchor="end"')
            bar = f'x="{left}" y="{y - 12}" width="{length:.1f}" height="15" fill="{color}"'
            parts.append(f"<rect {bar}/>")
            text(left + length + 6, f"{timing.median:.1f} s")
        y += step // 2
    y += step
    text(12, f"Shorter is better. {report.conditions}.", 'font-size="11" fill="#59636e"')
    size = f'width="{width}" height="{y + 12}"'
    font = 'font-family="sans-serif" font-size="13" fill="#1f2328"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>", ""])
