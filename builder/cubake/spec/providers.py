"""Knows the packages that provide well-known headers, libraries, programs and Python modules."""

from fnmatch import fnmatchcase
from typing import Literal

from cubake.spec.model import Model, OneOrMany, Text

Kind = Literal["headers", "libraries", "cmake", "pkg_config", "programs"]
"""A kind of thing that a build can lack. Each is a field of `CondaProvider`."""


class CondaProvider(Model):
    """What one conda-forge package provides. Each item is a glob."""

    headers: OneOrMany[Text] = ()
    include: Text | None = None
    """The folder under `include` that holds the headers, if compilers do not look there."""
    libraries: OneOrMany[Text] = ()
    """The libraries' names, as they follow `-l`."""
    cmake: OneOrMany[Text] = ()
    """The names that `find_package` takes, in lower case."""
    pkg_config: OneOrMany[Text] = ()
    programs: OneOrMany[Text] = ()


class Providers(Model):
    """The model of `toolchains/data/providers.toml`."""

    conda: dict[str, CondaProvider]
    """What each conda-forge package provides, by the package's spec."""
    build_modules: dict[str, CondaProvider]
    """The same for the packages on PyPI that hold headers or CMake files."""
    modules: dict[str, Text]
    """The packages on PyPI whose names differ from their modules'."""
    same_name: OneOrMany[Text]
    """Well-known modules whose packages on PyPI have the same names."""
    dropped_modules: dict[str, Text]
    """The last Python whose standard library has each of these modules."""

    def package_of(self, module: str) -> str | None:
        """Return the package on PyPI that is known to hold a module, or None."""
        return self.modules.get(module) or (module if module in self.same_name else None)


def find_provider(packages: dict[str, CondaProvider], kind: Kind, name: str) -> str | None:
    """Return the first of `packages` that provides `name`."""
    name = name.lower() if kind == "cmake" else name
    for package, provider in packages.items():
        if any(fnmatchcase(name, glob) for glob in getattr(provider, kind)):
            return package
    return None
