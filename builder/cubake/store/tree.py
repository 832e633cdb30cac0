"""The files of a local folder that belong to its source."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from cubake import files, host, process
from cubake.spec.patterns import is_pattern, matcher, parse_patterns

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_NEVER = {".git", ".hg", ".svn", "__pycache__", ".nox", ".tox"}
# A folder that holds one of these is a virtual environment, a cache or a CMake build.
_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt")


def list_files(root: Path, exclude: Sequence[str], skip: Collection[Path] = ()) -> list[str]:
    """Sorted relative names, without what git ignores, `exclude` matches or `skip` holds."""
    excluded = matcher(exclude)
    verdicts: dict[Path, bool] = {root: True}

    def wanted(folder: Path) -> bool:
        if folder not in verdicts:
            verdicts[folder] = wanted(folder.parent) and _is_source(folder, skip)
        return verdicts[folder]

    return sorted(
        name
        for path in _candidates(root, skip)
        if path not in skip and path.name not in _NEVER and wanted(path.parent)
        if not _leads_out(path, root)
        if not excluded(name := path.relative_to(root).as_posix())
    )


def list_all(root: Path, exclude: Sequence[str]) -> list[str]:
    """The same for a fetched source, all of which was meant to be there."""
    names = (path.relative_to(root).as_posix() for path in files.walk(root))
    return sorted(filterfalse(matcher(exclude), names))


def content_digest(root: Path, names: Sequence[str]) -> str:
    """A hash of names, contents and execute bits; not of times, owners or other modes."""

    def describe(path: Path) -> tuple[str, object]:
        if path.is_symlink():
            return "link", os.readlink(path)
        return files.sha256(path), is_executable(path)

    return files.digest([(name, describe(root / name)) for name in names])


def is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def _leads_out(path: Path, root: Path) -> bool:
    """What such a link points to is in no digest, yet a build with no sandbox could read it."""
    return path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root.resolve())


def _is_source(folder: Path, skip: Collection[Path]) -> bool:
    made = any((folder / mark).exists() for mark in _MARKS)
    return not (made or folder in skip or folder.name in _NEVER)


def _candidates(root: Path, skip: Collection[Path]) -> Iterator[Path]:
    # Only the project's own ignore files count: a user's global one differs between machines.
    listing = process.ask(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-per-directory=.gitignore"],
        env=host.environment(),
        cwd=root,
    )
    if not listing:
        yield from _walk(root, [], skip)
        return
    for path in {root / name for name in listing.split("\0") if name}:
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and (path / ".git").exists():
            yield from _candidates(path, skip)


def _walk(
    folder: Path, ignores: list[tuple[Path, "GitIgnoreSpec"]], skip: Collection[Path]
) -> Iterator[Path]:
    # An unpacked sdist ships generated files that its own .gitignore names.
    if (folder / ".gitignore").is_file() and not (folder / "PKG-INFO").exists():
        lines = (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
        # git, too, passes over a line that is no pattern.
        ignores = [*ignores, (folder, parse_patterns(list(filter(is_pattern, lines))))]
    for path in folder.iterdir():
        is_folder = path.is_dir() and not path.is_symlink()
        verdicts = (
            spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
            for base, spec in reversed(ignores)
        )
        if next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        if is_folder and _is_source(path, skip):
            yield from _walk(path, ignores, skip)
        elif path.is_symlink() or path.is_file():
            yield path
