"""One point of a matrix, and the patterns that pick points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from cubake import host
from cubake.spec.catalog import Framework, Toolchain

Patterns = Mapping[str, Sequence[str]]
"""Globs by axis."""

NONE = "none"
"""On the framework axis: no framework."""


@dataclass(frozen=True)
class MatrixCell:
    toolchain: Toolchain
    framework: Framework | None
    python: str | None
    platform: str
    own: Mapping[str, str] = field(default_factory=dict)
    """The recipe's own axes, by their full names: `axis.flavor`."""
    sdist: bool = False
    """The one job that makes the sdist. It has no axes, and borrows another's environment."""

    @property
    def is_cross(self) -> bool:
        return self.platform != host.machine() and bool(self.toolchain.config.cross_packages)

    @property
    def build_platform(self) -> str:
        """That of the machine which builds it."""
        return host.machine() if self.is_cross else self.platform

    @property
    def axes(self) -> dict[str, str]:
        if self.sdist:
            return {}
        values = {
            "toolchain": self.toolchain.name,
            "framework": str(self.framework or ""),
            "python": self.python or "",
            "platform": self.platform,
        }
        return {axis: value for axis, value in values.items() if value} | dict(self.own)

    @property
    def name(self) -> str:
        """A job's id without its recipe."""
        parts = ["py" * (axis == "python") + value for axis, value in self.axes.items()]
        return "-".join(parts) or "sdist"

    def fits(self, patterns: Patterns) -> bool:
        """Whether it has every axis of `patterns`, with a value that one of its globs takes."""
        axes = self.axes
        return all(
            any(matches(axis, axes[axis], glob) for glob in globs)
            if axis in axes
            else axis == "framework" and NONE in globs
            for axis, globs in patterns.items()
        )

    def placeholders_unlike(self, other: "MatrixCell") -> str:
        """For a hint on telling the two apart."""
        theirs = other.axes
        names = [f"{{{axis}}}" for axis, value in self.axes.items() if value != theirs.get(axis)]
        return " or ".join(names) or "what differs"


class CellIndex:
    """Finds cells by their axes, without a pass over all of them for each question."""

    def __init__(self, cells: Sequence[MatrixCell]) -> None:
        self._cells = cells
        self._by_values: dict[tuple[str, ...], dict[tuple[str | None, ...], list[MatrixCell]]] = {}
        self._shapes = list(dict.fromkeys(tuple(cell.axes) for cell in cells))

    def agreeing_with(self, axes: Mapping[str, str]) -> list[MatrixCell]:
        """Those with the same value on every axis that both have."""
        names = tuple(axes)
        if names not in self._by_values:
            self._by_values[names] = {}
            for cell in self._cells:
                self._by_values[names].setdefault(tuple(map(cell.axes.get, names)), []).append(cell)
        keys = (tuple(axes[n] if n in shape else None for n in names) for shape in self._shapes)
        return [cell for key in dict.fromkeys(keys) for cell in self._by_values[names].get(key, ())]


def matches(axis: str, value: str, glob: str) -> bool:
    """A glob match, where `torch` also stands for `torch*` and `cuda12` for `cuda12.*`."""
    if fnmatchcase(value, glob):
        return True
    if axis not in ("toolchain", "framework") or not value.startswith(glob):
        return False
    return value[len(glob)] == "." or (glob.isalpha() and value[len(glob)].isdigit())
