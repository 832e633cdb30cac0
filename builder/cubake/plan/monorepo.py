"""Finds projects that read files of their repository outside their own folder.

The source of such a project becomes its whole repository, with the project as `source.subdir`.
Any other project keeps its folder as its source, so that edits elsewhere do not concern it.
"""

import functools
import os
import re
from pathlib import Path

from cubake import files, host, process
from cubake.spec.project import project_files
from cubake.spec.recipe import Settings, Source, is_fetched

_MAX_BYTES = 2**20
_SCRIPTS = re.compile(r"CMakeLists\.txt|[Mm]akefile.*|.+\.(py|toml|cfg|cmake|mk|build|sh|rs|i)")
_CODE = re.compile(r".+\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|pyx|pxd)")
_NOT_BUILT = re.compile(r"tests?|examples?|docs?|bench(marks?)?")
_UPWARDS = re.compile(r"(?:(?<=-[IL])|(?<![\w.]))(?:\.\./)*\.\.(?![\w.])(?:/[\w./-]*)?")
# Comments, the `cmake ..` and `cd ..` of a build folder, and paths from an installed library.
_NO_PATH = re.compile(r"(?<!\S)#.*|\b(cmake|cd)\b[^\n(]*?[ \"']\.\.(?![/\w.])|ORIGIN\S*")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"(\.\./[^"]+)"', re.M)
_COMPUTED_PARENT = re.compile(
    r"\.parent(\.\w+\(\))*\.parent\b|parents\[[1-9]|dirname\(\s*[\w.]*dirname\(|\bpardir\b"
    r"|cwd\(\)\.parent\b|(?i:dir|root|here)\.parent\b"
    r"|_(SOURCE|LIST)_DIR\}?\"?\s+(DIRECTORY|PARENT_PATH)|--show-toplevel|fs\.parent\("
)
# cubake writes locks in the course of a run, and a recipe counts by what it means for its own jobs.
_RECIPE_FILES = ("recipe.toml", "recipe.lock", "cubake.toml")


def with_repository(settings: Settings, recipe_folder: Path) -> Settings:
    """Return `settings` with a source that holds all that the project's scripts read."""
    source = settings.source
    folder = (recipe_folder / (source.path or ".")).resolve()
    if is_fetched(source) or settings.conda.recipe or not folder.is_dir():
        return settings
    if not source.subdir:
        if not ((top := _repository_of(folder)) and highest_folder_read(folder, top)):
            return settings
        subdir = folder.relative_to(top).as_posix()
        exclude = tuple(_under(subdir, pattern) for pattern in source.exclude)
        path = os.path.relpath(top, recipe_folder.resolve())
        source = source.model_copy(update={"path": path, "subdir": subdir, "exclude": exclude})
    source = source.model_copy(update={"exclude": (*source.exclude, *_RECIPE_FILES)})
    return settings.model_copy(update={"source": source})


def project_folder(source: Source, recipe_folder: Path) -> Path:
    """Return the folder of a local source's project, or its archive."""
    path = recipe_folder / (source.path or ".")
    return path / source.subdir if source.subdir and path.is_dir() else path


@functools.cache
def highest_folder_read(project: Path, top: Path) -> Path | None:
    """Return the highest folder above `project`, up to `top`, that its files are seen to read."""
    found = []
    for file in project_files(project):
        parts = file.relative_to(project).parts
        is_script = _SCRIPTS.fullmatch(file.name) and file.name not in _RECIPE_FILES
        if not (is_script or _CODE.fullmatch(file.name)) or any(map(_NOT_BUILT.fullmatch, parts)):
            continue
        if not file.is_file() or file.stat().st_size > _MAX_BYTES:
            continue
        text = files.read_text(file)
        if is_script:
            text = _NO_PATH.sub("", text)
            if len(parts) == 1 and _COMPUTED_PARENT.search(text):
                found.append(project.parent)
        for name in (_UPWARDS if is_script else _INCLUDE).findall(text):
            # A CMake module's paths are often relative to the project, and not to the module.
            for base in {file.parent, project if file.suffix == ".cmake" else file.parent}:
                path = Path(os.path.normpath(base / name))
                if not path.is_relative_to(project) and path.is_relative_to(top) and path.exists():
                    found.append(Path(os.path.commonpath([path, project])))
    return min(found, default=None)


@functools.cache
def _repository_of(folder: Path) -> Path | None:
    """Return the top of the checkout above `folder`, unless that ignores it or it is an sdist."""
    if (folder / ".git").exists() or (folder / "PKG-INFO").exists():
        return None
    top = next((parent for parent in folder.parents if (parent / ".git").exists()), None)
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    return top if top and process.capture(command, env=host.environment(), cwd=folder) else None


def _under(subdir: str, pattern: str) -> str:
    """Rewrite a .gitignore pattern of the folder `subdir` as one of the repository's top."""
    negation, name = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    depth = "" if "/" in name.rstrip("/") else "**/"
    return f"{negation}/{subdir}/{depth}{name.lstrip('/')}"
