"""Chooses the test stages that a target runs for a job."""

from collections.abc import Iterable
from contextlib import suppress

from cubake.errors import InputError, Location, suggest
from cubake.plan.job import Job
from cubake.plan.recipes import RecipeFile, find_recipes
from cubake.spec.recipe import Stage
from cubake.spec.workspace import Workspace

CHECK = "check"
"""The stage of a recipe that has none, which runs its `[check]`."""


def stages_for(job: Job, target: str, workspace: Workspace) -> list[Stage]:
    """Return the job's test stages that `target` runs. If there are none, it runs the `[check]`."""
    wanted = workspace.settings.targets[target].stages
    stages = [stage for stage in job.settings.test if wanted is None or stage.name in wanted]
    if job.settings.test and wanted and not stages and CHECK not in wanted:
        names = ", ".join(stage.name for stage in job.settings.test)
        hint = f'add one of its stages ({names}), or "{CHECK}" to run only its check'
        raise InputError(f"names no stage of {job.id}", hint, _location(target, workspace))
    return stages


def require_known_stages(jobs: Iterable[Job], target: str, workspace: Workspace) -> None:
    """Refuse a name in the target's `stages` that no recipe has, before any test runs."""
    wanted, jobs = workspace.settings.targets[target].stages or (), list(jobs)
    known = {CHECK, *(stage.name for job in jobs for stage in job.settings.test)}
    known |= _stage_names({job.recipe for job in jobs})
    if not known.issuperset(wanted):
        with suppress(InputError):  # a target serves the workspace's other recipes too
            folders = [str(file) for file in workspace.root.glob("recipes/*/recipe.toml")]
            known |= _stage_names(find_recipes(folders, workspace.root, workspace.root))
    for name in wanted:
        if name not in known:
            where = _location(target, workspace)
            raise InputError(f"no recipe has a stage {name!r}", suggest(name, sorted(known)), where)
    for job in jobs:
        stages_for(job, target, workspace)


def _stage_names(files: Iterable[RecipeFile]) -> set[str]:
    names = set()
    for file in files:
        overrides = file.recipe.override
        for layer in (file.recipe, *overrides, *(override.append for override in overrides)):
            names |= {stage.name for stage in layer.test}
    return names


def _location(target: str, workspace: Workspace) -> Location:
    return Location(workspace.file or workspace.root, key=f"target.{target}.stages")
