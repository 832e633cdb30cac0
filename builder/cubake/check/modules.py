"""Chooses the modules of a wheel to import when the recipe names none."""

from cubake import files
from cubake.formats.elf import read_tree
from cubake.formats.wheel import UnpackedWheel

# Projects ship these by accident, and they need packages that users never install.
_STRAYS = {"test", "tests", "benchmark", "benchmarks", "example", "examples", "docs", "setup"}


def default_imports(wheel: UnpackedWheel) -> list[str]:
    """Return the top-level packages and modules, and then every extension module."""
    members = [path.relative_to(wheel.root) for path in files.walk(wheel.root)]
    places = [place for member in members if (place := wheel.installed_path(member))]
    packages = {place.parent for place in places if place.name == "__init__.py"}
    names = [p.parts for p in sorted(packages) if packages.isdisjoint(p.parents)]
    names += [(place.stem,) for place in places if len(place.parts) == 1 and place.suffix == ".py"]
    for member, elf in read_tree(wheel.root).items():
        place, stem = wheel.installed_path(member), member.name.partition(".")[0]
        if place and elf.linked and stem in elf.python_modules:
            names.append((*place.parent.parts, stem))
    importable = (n for n in names if n and all(map(str.isidentifier, n)) and n[0] not in _STRAYS)
    return list(dict.fromkeys(map(".".join, importable)))
