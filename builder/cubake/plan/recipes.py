"""Finds and loads the recipes that a command line names."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cubake.errors import InputError, InputErrors, Location, suggest
from cubake.plan.inference import frameworks_used
from cubake.plan.known_names import unknown_in_recipe
from cubake.plan.monorepo import project_folder
from cubake.plan.selection import Selection
from cubake.spec.document import Document, read_toml
from cubake.spec.model import by_line, valid_subset, validate
from cubake.spec.project import read_project
from cubake.spec.recipe import Recipe, is_fetched
from cubake.spec.sdist import SUFFIXES, read_source
from cubake.spec.source_scan import scan_sources
from cubake.spec.workspace import load_workspace

RECIPE_FILE = "recipe.toml"
# A variable that turns on all of a project's kernels, as opposed to an option such as USE_CUDA_MPS.
_MAIN_SWITCH = re.compile(r"(FORCE_BUILD|(WITH|USE|BUILD|ENABLE)_(CUDA|GPU))$")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "CMakeLists.txt")


@dataclass(frozen=True, eq=False)
class RecipeFile:
    """A loaded recipe with its name and folder. A project with no recipe gets an implied one."""

    name: str
    folder: Path
    document: Document
    recipe: Recipe
    lock: Path | None
    """The lock file. It is None for a project with no recipe, whose lock is kept in the cache."""


def find_recipes(arguments: Sequence[str], cwd: Path, root: Path) -> list[RecipeFile]:
    """Load the recipes that `arguments` name.

    With no arguments, take the recipe in `cwd`, or else all under `recipes/`, or else the project
    in `cwd`.
    """
    paths = [_locate(argument, cwd, root) for argument in arguments]
    if not paths:
        everything = [] if (cwd / RECIPE_FILE).is_file() else _under_recipes(cwd)
        paths = everything or [cwd]
    found: dict[str, RecipeFile] = {}
    errors = []
    for path in dict.fromkeys(_recipe_in(path.resolve()) for path in paths):
        try:
            recipe = _load(path, root)
        except InputError as error:
            errors.append(error)
            continue
        if (twin := found.setdefault(recipe.name, recipe)) is not recipe:
            message = f"{twin.folder} and {recipe.folder} are both called {recipe.name}"
            errors.append(InputError(message, "build them in separate runs"))
    if errors:
        raise InputErrors(errors)
    return list(found.values())


def find_dependency(name: str, by: RecipeFile, root: Path) -> RecipeFile:
    """Load a dependency of `by`. `name` is a path, a folder next to `by`, or one in `recipes/`."""
    for path in (by.folder / name, by.folder.parent / name, root / "recipes" / name):
        if _recipe_in(path).is_file() or ("/" in name and path.is_dir()):
            return _load(_recipe_in(path.resolve()), root)
    known = [file.parent.name for file in _under_recipes(root)]
    hint = suggest(name, known) or "give a path relative to this recipe's folder"
    raise InputError(f"there is no recipe {name!r}", hint, by.document.locate("build", "recipes"))


def find_source(path: Path) -> Path:
    """Return the project's folder or the archive that a path stands for."""
    if os.path.isfile(path) and path.name in (*_PROJECT_FILES, RECIPE_FILE):
        return path.parent
    if os.path.isdir(path) or (os.path.isfile(path) and path.name.endswith(SUFFIXES)):
        return path
    hint = f"name a project's folder, or an archive: {', '.join(SUFFIXES)}"
    raise InputError("is not a folder or an sdist", hint, Location(path))


def _under_recipes(root: Path) -> list[Path]:
    return sorted(root.glob(f"recipes/*/{RECIPE_FILE}"))


def _locate(argument: str, cwd: Path, root: Path) -> Path:
    named = {file.parent.name: file for base in (root, cwd) for file in _under_recipes(base)}
    if argument in named:
        return named[argument]
    if os.path.exists(cwd / argument):
        return cwd / argument
    raise InputError(
        f"there is no recipe, folder or file called {argument!r}",
        suggest(argument, named) or "give a recipe.toml, a project's folder or an sdist",
    )


def _recipe_in(path: Path) -> Path:
    return path / RECIPE_FILE if (path / RECIPE_FILE).is_file() else path


def _load(path: Path, root: Path) -> RecipeFile:
    if path.is_dir() or path.name in _PROJECT_FILES:
        return _bare_project(path if path.is_dir() else path.parent, root)
    if path.name.endswith(SUFFIXES):
        recipe = _implied(path, root, source={"path": path.name})
        name = read_source(path).name or path.name.partition(".")[0]
        return RecipeFile(_normalize_name(name), path.parent, Document(path, {}), recipe, None)
    return read_recipe(read_toml(path), root)


def read_recipe(document: Document, root: Path) -> RecipeFile:
    body = document.body()
    try:
        recipe = validate(Recipe, body, document)
    except InputErrors as wrong:
        # Report unknown names now too, so that one round of fixes is enough.
        catalog = load_workspace(root).catalog
        unknown = unknown_in_recipe(valid_subset(Recipe, body), document, Selection(), catalog)
        raise by_line([*wrong.errors, *unknown]) from None
    path = Path(document.origin)
    folder = path.parent
    name = folder.name
    if folder.parent.name != "recipes":
        name = recipe.package.name or _name_of(folder, recipe) or name
    return RecipeFile(_normalize_name(name), folder, document, recipe, path.with_suffix(".lock"))


def _name_of(folder: Path, recipe: Recipe) -> str | None:
    if recipe.source.pypi:
        return recipe.source.pypi.partition("==")[0]
    if is_fetched(recipe.source):
        return None
    return read_source(project_folder(recipe.source, folder)).name


def _bare_project(folder: Path, root: Path) -> RecipeFile:
    if not any((folder / name).is_file() for name in _PROJECT_FILES):
        raise InputError(
            f"has no {RECIPE_FILE}, recipes/, {', '.join(_PROJECT_FILES)}",
            "run cubake in a project's folder, or name one",
            Location(folder),
        )
    name = read_project(folder).name or folder.name
    return RecipeFile(
        _normalize_name(name), folder, Document(folder, {}), _implied(folder, root), None
    )


def _implied(source: Path, root: Path, /, **tables: object) -> Recipe:
    """Return the recipe for a project that has none. It has its libraries and its switches."""
    catalog = load_workspace(root).catalog
    known, frameworks = catalog.libraries.optional, frameworks_used(read_source(source), catalog)
    scan = scan_sources(source, known)
    used = sorted(scan.libraries)
    if scan.has_kernels and not scan.compiles:
        tables["check"] = {"allow": ["no-device-code"]}
    if switches := {k: v for k, v in scan.switches.items() if _MAIN_SWITCH.search(k)}:
        tables["override"] = [{"when": {"toolchain": "cuda*"}, "build": {"env": switches}}]
    # A framework's own NVIDIA wheels hold many of them.
    if lacking := [name for name in used if set(frameworks).isdisjoint(known[name].frameworks)]:
        tables |= {"build": {"libraries": lacking}}
    return Recipe.model_validate(tables)


def _normalize_name(name: str) -> str:
    """Return a name that is safe in a job's id and in a file's name."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("-._") or "project"
