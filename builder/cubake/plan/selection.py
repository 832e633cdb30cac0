"""What the command line asks of a plan."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from cubake.errors import InputError, Location
from cubake.plan.cell import Cell, Patterns
from cubake.spec.names import is_glob
from cubake.spec.recipe import Recipe


def today() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y%m%d")


def parse_date(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat().replace("-", "")
    except ValueError:
        raise InputError(f"{text!r} is not a date", "write YYYYMMDD", Location("--date")) from None


@dataclass(frozen=True)
class Selection:
    axes: Patterns = field(default_factory=dict)
    only: Sequence[str] = ()
    assigned: Recipe = field(default_factory=Recipe)
    """The keys that `--set` replaces."""
    date: str = field(default_factory=today)

    @property
    def is_whole(self) -> bool:
        """Whether the plan holds every job of its recipes, as they are written."""
        return not (self.axes or self.only or self.assigned.model_fields_set)

    def takes(self, recipe: str, cell: Cell) -> bool:
        ids = (f"{recipe}/{cell.name}", cell.name, recipe)
        wanted = not self.only or any(fnmatchcase(id, glob) for id in ids for glob in self.only)
        return wanted and cell.fits(self.axes)

    def names(self, recipe: str, cell: Cell, axes: Sequence[str]) -> bool:
        """Whether this very job, or its value on each of `axes`, was asked for by name."""
        if {f"{recipe}/{cell.name}", cell.name} & set(self.only):
            return True
        return all(self.named(axis) == cell.axes[axis] for axis in axes)

    def named(self, axis: str) -> str | None:
        """The axis's value, if just one was asked for."""
        values = self.axes.get(axis, ())
        return values[0] if len(values) == 1 and not is_glob(values[0]) else None
