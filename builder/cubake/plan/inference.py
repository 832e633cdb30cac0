"""Which framework a project is built against, when nobody says."""

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cubake.errors import InputError
from cubake.plan.cell import Patterns
from cubake.spec.catalog import Catalog, Framework
from cubake.spec.names import version_of
from cubake.spec.project import Project


def frameworks_used(project: Project, catalog: Catalog) -> list[str]:
    """Those that its build needs. One that is needed only at run time ties no ABI."""
    required = {canonicalize_name(Requirement(text).name) for text in project.build_requires}
    used = required | project.build_imports
    return list(
        dict.fromkeys(f.name for f in catalog.frameworks.values() if used & set(f.facts.packages))
    )


def infer_framework(project: Project, axes: Patterns, catalog: Catalog) -> list[Framework]:
    """The releases that the project allows, newest first."""
    names = frameworks_used(project, catalog)
    if not names or "framework" in axes:
        return []
    if len(names) > 1:
        raise InputError(
            f"{project.name or 'the project'} is built with {' or '.join(names)}",
            f"choose with --framework {names[0]}, or --framework none",
        )
    releases = [f for f in reversed(catalog.frameworks.values()) if f.name == names[0]]
    wanted = SpecifierSet()
    for requirement in map(Requirement, (*project.build_requires, *(project.dependencies or ()))):
        if (
            canonicalize_name(requirement.name) in releases[0].facts.packages
            and not requirement.marker
        ):
            wanted &= requirement.specifier
    allowed = [
        f for f in releases if any(wanted.contains(f"{f.version}.{patch}") for patch in range(5))
    ]
    if not allowed:
        raise InputError(
            f"{project.name or 'the project'} requires {names[0]}{wanted}, and cubake knows "
            f"{releases[-1].version} to {releases[0].version}",
            "add the release to toolchains/data/frameworks.toml, or use --framework-from",
        )
    return allowed


def best_release(releases: list[Framework], toolchain: str | None, python: str | None) -> Framework:
    """The newest that fits, and among those, one whose build is on PyPI."""

    def merit(framework: Framework) -> tuple[bool, bool, bool, Version]:
        fits = toolchain is None or framework.is_built_for(toolchain)
        on_pypi = (
            not framework.facts.build_per_toolchain or framework.release.toolchain == toolchain
        )
        return python in framework.release.pythons, fits, on_pypi, version_of(framework.version)

    return max(releases, key=merit)
