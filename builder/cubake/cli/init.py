"""Defines `cubake init`, which writes a recipe for an existing project."""

import os
import shlex
from pathlib import Path

from cubake.cli import terminal
from cubake.commands.init import recipe_for_release
from cubake.errors import InputError, Location
from cubake.plan.planner import make_plan
from cubake.plan.recipe_generator import generate_recipe
from cubake.plan.recipes import RECIPE_FILE, find_source, read_recipe
from cubake.plan.selection import Selection
from cubake.spec.document import parse_toml
from cubake.spec.names import nearest
from cubake.spec.workspace import load_workspace


def init(path: Path = Path(), /) -> None:
    """Write a recipe for an existing project, from what its files say.

    Example: `cubake init path/to/project`

    Parameters
    ----------
    path
        A project's folder, or an sdist to write the recipe beside. NAME==VERSION takes an sdist
        from the package index, and writes the recipe here. Default: this folder.
    """
    is_release = "==" in str(path) and not os.path.lexists(path)
    source = Path() if is_release else find_source(path)
    folder = source if source.is_dir() else source.parent
    file = folder / RECIPE_FILE
    if os.path.lexists(file):
        raise InputError("already exists", "edit it, or move it away first", Location(file))
    workspace = load_workspace(Path.cwd())
    if is_release:
        text = recipe_for_release(str(path), workspace.catalog)
    else:
        text = generate_recipe(source, workspace.catalog)
    # The recipe is planned before it is written, so that an invalid one is never left behind.
    recipe = read_recipe(parse_toml(text, folder.resolve() / RECIPE_FILE), workspace.root)
    jobs = make_plan([recipe], workspace, Selection()).jobs
    with file.open("x", encoding="utf-8") as stream:
        stream.write(text)
    terminal.message(str(file), "wrote")
    named = f" {shlex.quote(str(file))}" if folder != Path() else ""
    pythons = [job.cell.python for job in jobs if job.cell.python]
    usual = workspace.catalog.base.default_python
    one = f" --python {nearest(usual, pythons)}" if len(pythons) > 1 else ""
    terminal.message(
        f"read it, then run `cubake plan{named}` and `cubake build{named}{one}`", "next"
    )
