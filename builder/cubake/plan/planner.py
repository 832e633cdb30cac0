"""Makes a plan: the selected jobs, and the jobs that were dropped, with the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from cubake.errors import InputError, InputErrors
from cubake.plan import artifacts, images
from cubake.plan.cell import MatrixCell
from cubake.plan.changes import affected
from cubake.plan.compatibility import Incompatibility, pair_conflict
from cubake.plan.graph import Graph, in_order
from cubake.plan.job import Job
from cubake.plan.known_names import unknown_in_selectors
from cubake.plan.recipes import RecipeFile
from cubake.plan.selection import Selection
from cubake.spec.catalog import Catalog
from cubake.spec.workspace import Workspace

_MAX_ERRORS = 50


@dataclass(frozen=True)
class Plan:
    """The jobs that a command works on, in dependency order. `make_plan` makes it."""

    recipes: Sequence[RecipeFile]
    """The recipes that were named. Jobs of other recipes are in the plan only as dependencies."""
    is_complete: bool
    """True if the plan holds every job of the named recipes, as they are written."""
    jobs: list[Job] = field(default_factory=list)
    all_jobs: list[Job] = field(default_factory=list)
    """The jobs before merging. A lock file holds them all, since any of them can be selected."""
    excluded: dict[str, Incompatibility] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    selections: dict[RecipeFile, Selection] = field(default_factory=dict)
    """The options that each job's recipe was planned with. A dependency gets only a few of them."""


@dataclass(frozen=True)
class _Chosen:
    """Collects the jobs that the selected matrix cells give, and the cells that cannot be built."""

    jobs: list[Job] = field(default_factory=list)
    excluded: dict[str, Incompatibility] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def make_plan(recipes: Sequence[RecipeFile], workspace: Workspace, selection: Selection) -> Plan:
    if unknown := list(unknown_in_selectors(selection, workspace.catalog)):
        raise InputErrors(unknown)
    graph, chosen = Graph(recipes, workspace, selection), _Chosen()
    errors: list[InputError] = []
    offered: list[MatrixCell] = []
    for file in recipes:
        try:
            cells = graph.resolver(file).cells()
            offered += cells
            narrowing = bool(file.recipe.matrix or selection.set_overrides.matrix)
            taken = [
                cell for cell in cells if selection.takes(file.name, cell, narrowing=narrowing)
            ]
            _add(chosen, graph, file, taken, selection)
        except InputError as error:
            errors.append(error)
    if errors:
        raise InputErrors(errors)
    all_jobs = list(dict.fromkeys(j for job in chosen.jobs for j in (*job.all_dependencies, job)))
    if not all_jobs:
        raise _nothing_selected(chosen, offered, selection, workspace.catalog)
    jobs = in_order(artifacts.merge_equivalent(all_jobs))
    selections = dict.fromkeys((job.recipe for job in all_jobs), selection.for_dependencies())
    selections |= dict.fromkeys(recipes, selection)
    artifacts.check_names(jobs)
    images.check_tags(jobs)
    if selection.changed is not None:
        jobs = affected(jobs, selection.changed, workspace)
        kept = {id for job in jobs for id in (job.id, *job.merged_ids)}
        all_jobs = [job for job in all_jobs if job.id in kept]
    return Plan(
        recipes, selection.is_complete, jobs, all_jobs, chosen.excluded, chosen.warnings, selections
    )


def _add(
    chosen: _Chosen,
    graph: Graph,
    file: RecipeFile,
    cells: Sequence[MatrixCell],
    selection: Selection,
) -> None:
    errors: dict[str, InputError] = {}
    only_choice = cache(partial(_all_agree, cells))
    for cell in cells:
        try:
            if found := graph.conflict(file, cell):
                named = selection.names(file.name, cell, found.axes)
                # Where the chosen cells leave no alternative, this one is what was asked for.
                if found.minor and (named or only_choice(found.axes)):
                    warning = (
                        f"{found.reason}, so one of the same CUDA major is used; {found.suggestion}"
                    )
                    if warning not in chosen.warnings:
                        chosen.warnings.append(warning)
                elif named:
                    raise InputError(found.reason, found.suggestion)
                else:
                    chosen.excluded[f"{file.name}/{cell.name}"] = found
                    continue
            chosen.jobs.append(graph.job(file, cell))
        except InputError as error:
            errors[str(error)] = error
            if len(errors) == _MAX_ERRORS:
                break
    if errors:
        raise InputErrors(list(errors.values()))


def _all_agree(cells: Sequence[MatrixCell], axes: tuple[str, ...]) -> bool:
    return len({tuple(map(cell.axes.get, axes)) for cell in cells if not cell.sdist}) <= 1


def _nothing_selected(
    chosen: _Chosen, offered: Sequence[MatrixCell], selection: Selection, catalog: Catalog
) -> InputError:
    if chosen.excluded:
        return InputErrors([InputError(c.reason, c.suggestion) for c in chosen.excluded.values()])
    toolchain = catalog.toolchains.get(selection.named("toolchain") or "")
    framework = catalog.frameworks.get(selection.named("framework") or "")
    if toolchain and framework and (found := pair_conflict(toolchain, framework, catalog)):
        return InputError(f"no job is selected: {found.reason}", found.suggestion)
    if not offered:
        return InputError("no job is left in the matrix", "narrow its `exclude`")
    values = {a: dict.fromkeys(c.axes[a] for c in offered if a in c.axes) for a in selection.axes}
    has = [f"{axis} {', '.join(found) or '(none)'}" for axis, found in values.items()]
    hint = "`cubake plan` lists the jobs"
    if has:
        hint = (
            f"selectors narrow the matrix, which has {'; '.join(has)}. "
            f"To go outside it, use --set matrix.{next(iter(selection.axes))}=VALUE"
        )
    return InputError("no job is selected", hint)
