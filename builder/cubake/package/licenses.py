"""Finds the licence files that go into a package."""

from pathlib import Path

from cubake import files
from cubake.errors import CubakeError
from cubake.plan.job import Job
from cubake.spec.recipe import DEFAULTS


def license_files(job: Job, source: Path) -> list[Path]:
    """Return the files that `package.license-files` matches, relative to `source`."""
    found = []
    for pattern in job.settings.package.license_files:
        if pattern == DEFAULTS:
            continue
        valid = not Path(pattern).is_absolute() and pattern.strip("./")
        candidates = sorted(source.glob(pattern)) if valid else []
        matched = [
            path
            for path in candidates
            if path.is_file() and path.resolve().is_relative_to(source.resolve())
        ]
        if not matched:
            where = job.recipe.document.locate("package", "license-files")
            raise CubakeError(
                f"{pattern!r} matches no file", "give a path within the source", where
            )
        found += [path.relative_to(source) for path in matched]
    return found


def conda_license_files(job: Job, source: Path) -> list[Path]:
    """Return those that the recipe names, and the usual ones unless it replaces them."""
    patterns = job.settings.package.license_files
    usual = _usual_license_files(source) if not patterns or DEFAULTS in patterns else []
    return usual + license_files(job, source)


def _usual_license_files(source: Path) -> list[Path]:
    patterns = ("LICEN[CS]E*", "COPYING*", "NOTICE*")
    found = (path for pattern in patterns for path in sorted(source.glob(pattern)))
    return [Path(path.name) for path in found if path.is_file() and not path.is_symlink()]


def with_distinct_names(licenses: list[Path], source: Path, folder: Path) -> list[Path]:
    """Return the files' paths. conda keeps only names, so namesakes are copied to `folder`."""
    found = {path: source / path for path in licenses}
    names = [path.name for path in found]
    for path in found:
        if names.count(path.name) > 1:
            found[path] = folder / "-".join(path.parts)
            files.copy(source / path, found[path])
    return list(found.values())
