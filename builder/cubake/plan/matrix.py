"""From `[matrix]` tables, or from selectors where there are none, to cells."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cubake.errors import InputError, InputErrors, Location, suggest
from cubake.plan.cell import NONE, Cell, Patterns, matches
from cubake.plan.inference import best_release
from cubake.plan.recipes import RecipeFile
from cubake.plan.selection import Selection
from cubake.spec.catalog import Catalog, Framework
from cubake.spec.document import Document, KeyPath
from cubake.spec.names import is_glob, version_of
from cubake.spec.overrides import assigned_matrix
from cubake.spec.recipe import NAME

MAX_JOBS = 100_000
PLATFORMS = ("x86_64", "aarch64")


@dataclass(frozen=True)
class Defaults:
    """For the axes that a table leaves out."""

    toolchain: str
    platform: str
    python: str | None
    """None where Python is never an axis; empty where it is one only if the matrix says so."""
    frameworks: Sequence[Framework] = ()
    """The releases to choose from, for a project that is seen to need one."""


def known_values(catalog: Catalog) -> dict[str, Sequence[str]]:
    return {
        "toolchain": list(catalog.toolchains),
        "framework": [*catalog.frameworks, NONE],
        "python": catalog.base.pythons,
        "platform": PLATFORMS,
    }


def check_selectors(selection: Selection, catalog: Catalog) -> None:
    known = known_values(catalog)
    errors = [
        _unknown(axis, glob, known[axis], Location(f"--{axis}"))
        for axis, globs in selection.axes.items()
        for glob in globs
        if axis in known and not _expand(axis, glob, known[axis])
    ]
    if errors:
        raise InputErrors(errors)


def cells(
    file: RecipeFile, selection: Selection, catalog: Catalog, defaults: Defaults
) -> list[Cell]:
    """Every cell of the recipe. `defaults` fill the axes that a table leaves out."""
    tables = assigned_matrix(file.recipe.matrix, selection.assigned)
    _check_names(file, selection, [table.by_axis() for table in tables], catalog)
    if tables:
        products = [(t.by_axis(), [e.by_axis() for e in t.exclude if e.by_axis()]) for t in tables]
        found = (
            cell
            for axes, excludes in products
            for cell in _product(axes, catalog, defaults, file.document)
            if not any(cell.fits(exclude) for exclude in excludes)
        )
    else:
        _check_own_axes(selection.axes, Document("--axis", {}), ())
        found = (cell for cell in _product(selection.axes, catalog, defaults, file.document))
    unique: dict[str, Cell] = {}
    for cell in found:
        if unique.setdefault(cell.name, cell).axes != cell.axes:
            hint = "rename a value of the recipe's own axes"
            raise InputError(
                f"two jobs are called {cell.name}", hint, file.document.locate("matrix")
            )
        _check_size(len(unique), file.document)
    return list(unique.values())


def _product(
    axes: Patterns, catalog: Catalog, defaults: Defaults, document: Document
) -> Iterator[Cell]:
    known = known_values(catalog)
    values = {
        axis: [v for glob in globs for v in _expand(axis, glob, known[axis])]
        if axis in known
        else globs
        for axis, globs in axes.items()
    }
    _check_size(math.prod(map(len, values.values())), document)
    for combination in itertools.product(*values.values()):
        point = dict(zip(values, combination, strict=True))
        python = None if defaults.python is None else point.get("python", defaults.python) or None
        framework = catalog.frameworks.get(point.get("framework", NONE))
        if defaults.frameworks and "framework" not in point:
            framework = best_release(list(defaults.frameworks), point.get("toolchain"), python)
        needed = framework.release.toolchain if framework else defaults.toolchain
        toolchain = catalog.toolchains.get(point.get("toolchain", needed))
        if toolchain is None:
            message = (
                f"{framework or 'the default'} needs the toolchain {needed}, which is not defined"
            )
            raise InputError(message, f"add toolchains/{needed}.toml")
        own = {axis: value for axis, value in point.items() if axis not in known}
        yield Cell(toolchain, framework, python, point.get("platform", defaults.platform), own)


def _expand(axis: str, glob: str, known: Sequence[str]) -> list[str]:
    """A glob stands for all that it matches; a bare `torch` or `cuda12`, for the newest."""
    found = [v for v in known if matches(axis, v, glob) and (v != NONE or glob == NONE)]
    return found if is_glob(glob) else [max(found, key=version_of)] if found else []


def _check_size(count: int, document: Document) -> None:
    if count > MAX_JOBS:
        raise InputError(
            f"has over {MAX_JOBS:,} jobs, which is the limit",
            "split it into several recipes",
            document.locate("matrix"),
        )


def _check_names(
    file: RecipeFile, selection: Selection, tables: Sequence[Patterns], catalog: Catalog
) -> None:
    known = known_values(catalog)
    assigned = {axis for table in selection.assigned.matrix for axis in table.by_axis()}
    own = {axis for table in tables or [selection.axes] for axis in table if axis not in known}
    errors: list[InputError] = []

    def check(patterns: Patterns, document: Document, *path: str | int) -> None:
        for axis, globs in patterns.items():
            where = document.locate(*path, *axis.split(".", 1))
            if axis in known:
                wrong = [glob for glob in globs if not _expand(axis, glob, known[axis])]
                errors.extend(_unknown(axis, glob, known[axis], where) for glob in wrong)
            elif axis not in own:
                hint = suggest(axis, sorted(own)) or "add it under [matrix]"
                errors.append(InputError("is not an axis of the matrix", hint, where))

    for number, table in enumerate(tables):
        path: KeyPath = ("matrix", number) if len(tables) > 1 else ("matrix",)
        for axis, values in table.items():
            document = Document("--set", {}) if axis in assigned else file.document
            check({axis: values}, document, *path)
            _check_own_axes({axis: values}, document, path)
    for number, matrix in enumerate(file.recipe.matrix):
        for exclude in matrix.exclude:
            check(exclude.by_axis(), file.document, "matrix", number, "exclude")
    for number, override in enumerate(file.recipe.override):
        # A glob may be meant for releases to come, so it need not match yet.
        patterns = {
            a: g
            for a, g in override.when.by_axis().items()
            if a not in known or not any(map(is_glob, g))
        }
        check(patterns, file.document, "override", number, "when")
    if errors:
        raise InputErrors(errors)


def _check_own_axes(axes: Patterns, document: Document, path: KeyPath) -> None:
    for axis, values in axes.items():
        for value in values if axis.startswith("axis.") else ():
            if not re.fullmatch(NAME, value):
                raise InputError(
                    f"{value!r} cannot be part of a job's id",
                    'use letters, digits, ".", "_" and "-"',
                    document.locate(*path, *axis.split(".", 1)),
                )


def _unknown(axis: str, value: str, known: Sequence[str], where: Location) -> InputError:
    hint = suggest(value, known)
    if axis == "framework" and (short := re.fullmatch(r"([a-z]+\d+\.\d+)\.\d+", value)):
        hint = f"name the minor version, {short[1]}; the lock pins the rest"
    return InputError(f"{value!r} is not a known {axis}", hint, where)
