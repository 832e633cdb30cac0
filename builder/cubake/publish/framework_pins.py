"""Works out which minor releases of a framework a wheel's requirement allows."""

import functools
from contextlib import suppress

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

_PATCHES = 20


@functools.cache
def allows(specifier: str, minor: str) -> bool:
    """Tell whether any version of the release `minor`, such as `2.10`, satisfies `specifier`."""
    named = [str(v) for v in _named(specifier) if f"{v.major}.{v.minor}" == minor]
    versions = [*named, *(f"{minor}.{patch}" for patch in range(_PATCHES))]
    return any(SpecifierSet(specifier).filter(versions, prereleases=True))


@functools.cache
def pinned_minor(specifier: str) -> str | None:
    """Return the minor release that `specifier` allows, or None unless it allows exactly one."""
    around = {"0.0", "0.1", "999.0"}  # an open-ended range then always allows two
    for version in _named(specifier):
        around |= {f"{version.major}.{max(0, version.minor + step)}" for step in (-1, 0, 1)}
    allowed = [minor for minor in around if allows(specifier, minor)]
    return allowed[0] if len(allowed) == 1 else None


def _named(specifier: str) -> list[Version]:
    versions = []
    for clause in SpecifierSet(specifier):
        with suppress(InvalidVersion):
            versions.append(Version(clause.version.removesuffix(".*")))
    return versions
