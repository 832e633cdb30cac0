"""Defines `cubake ci`, which writes or checks the workspace's GitHub Actions workflow."""

import difflib
from pathlib import Path

from cubake import files
from cubake.ci.matrix import make_matrix
from cubake.ci.steps import INSTALL
from cubake.ci.workflow import HEADER, workflow_path, workflow_text
from cubake.cli import terminal
from cubake.errors import CubakeError, InputError, Location
from cubake.plan.planner import make_plan
from cubake.plan.recipes import find_recipes
from cubake.plan.selection import Selection
from cubake.spec.document import read_text
from cubake.spec.workspace import load_workspace


def ci(*, check: bool = False) -> None:
    """Write the GitHub Actions workflow that builds, tests and publishes the workspace.

    Example: `cubake ci --check`

    Parameters
    ----------
    check
        Write nothing, and fail if the workflow is missing or stale.
    """
    workspace = load_workspace(Path.cwd())
    path, root, settings = workflow_path(workspace), workspace.root, workspace.settings.ci
    recipes = find_recipes(settings.recipes, root, root)
    jobs = make_plan(recipes, workspace, Selection(building=False)).jobs
    new = workflow_text(jobs, workspace)
    for id, reason in make_matrix(jobs, settings)[1].items():
        terminal.message(f"{id}: {reason}", "left out", "yellow")
    if not settings.install:
        terminal.warn(f"say where runners get cubake: set ci.install, or the variable {INSTALL}")
    old = read_text(path) if path.is_file() else ""
    if old == new:
        terminal.message(str(path), "current", "green")
    elif check:
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), "is", "should be", n=1)
        if old:
            for line in lines:
                terminal.message(line.rstrip())
        problem = "is stale" if old else "is missing"
        raise CubakeError(problem, "run `cubake ci`, and commit the file", Location(path))
    elif old and not old.startswith(HEADER.partition(".")[0]):
        raise InputError("was not written by cubake", "rename or remove it", Location(path))
    else:
        try:
            files.write_text(path, new)
        except OSError as error:
            message = f"cannot be written: {error.strerror}"
            raise InputError(message, "check .github/workflows", Location(path)) from None
        terminal.message(str(path), "wrote")
