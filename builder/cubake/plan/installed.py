"""A framework that is already on this machine, as in a vendor's container."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cubake import files, host, process
from cubake.errors import InputError, Location, suggest
from cubake.spec.catalog import Catalog, Framework, Release
from cubake.spec.names import version_of

_PROBE = """
import importlib, importlib.util, json, os, sys
found = [name for name in sys.argv[1:] if importlib.util.find_spec(name)]
answer = {"found": found, "python": "%d.%d" % sys.version_info[:2]}
if len(found) == 1:
    module = importlib.import_module(found[0])
    home = os.path.dirname(os.path.dirname(module.__file__))
    sites = [p for p in sys.path if p.endswith("-packages") and os.path.isdir(p)]
    with open("/proc/self/maps") as maps:
        loaded = {line.split(None, 5)[5].strip() for line in maps if ".so" in line and " /" in line}
    answer.update(
        version=str(module.__version__),
        cuda=getattr(getattr(module, "version", None), "cuda", None),
        hip=getattr(getattr(module, "version", None), "hip", None),
        sites=list(dict.fromkeys(map(os.path.realpath, [home, *sites]))),
        folders=sorted({os.path.dirname(path) for path in loaded}),
    )
print("\\n" + json.dumps(answer))
"""


@dataclass(frozen=True)
class InstalledFramework:
    name: str
    """As in a job's id: torch2.10."""
    version: str
    python: str
    toolchain: str | None
    sites: tuple[Path, ...]
    """Its interpreter's site-packages folders, the framework's own first."""
    library_folders: tuple[Path, ...]
    """Where else importing it loads libraries from."""

    @cached_property
    def digest(self) -> str:
        names = sorted(path.name for site in self.sites for path in site.glob("*-info"))
        home = self.sites[0] / self.name.rstrip("0123456789.")
        return files.digest(self.version, names, files.stamp([home / "include", home / "lib"]))


def find_framework(python: str, wanted: str | None, catalog: Catalog) -> InstalledFramework:
    """`wanted` chooses among several, by the start of a name such as `torch2.10`."""
    where = Location(f"--framework-from {python}")
    modules = {
        f.module: f.name
        for f in catalog.frameworks.values()
        if (wanted or f.name).startswith(f.name)
    }
    program = host.program(python) or host.program(f"{python}/bin/python")
    if program is None:
        raise InputError("is not a program", "name the Python that has the framework", where)
    said = process.capture(
        [os.path.abspath(program), "-c", _PROBE, *modules], env=host.environment(), cwd=Path("/")
    )
    try:
        answer = json.loads((said or "").splitlines()[-1])
    except (IndexError, ValueError):
        hint = f"see why with: {python} -c 'import {next(iter(modules), 'torch')}'"
        raise InputError("cannot import its framework", hint, where) from None
    if len(answer["found"]) != 1:
        problem = (
            f"has {' and '.join(answer['found'])}"
            if answer["found"]
            else f"has no {' or '.join(modules)}"
        )
        raise InputError(problem, "choose one that it has with --framework", where)
    if answer["python"] not in catalog.base.pythons:
        raise InputError(f"is Python {answer['python']}", suggest("", catalog.base.pythons), where)
    sites = tuple(map(Path, answer["sites"]))
    return InstalledFramework(
        name=modules[answer["found"][0]] + ".".join(answer["version"].split(".")[:2]),
        version=answer["version"],
        python=answer["python"],
        toolchain=f"cuda{answer['cuda']}"
        if answer["cuda"]
        else answer["hip"] and "rocm" + ".".join(answer["hip"].split(".")[:2]),
        sites=sites,
        library_folders=tuple(
            Path(f) for f in answer["folders"] if not any(Path(f).is_relative_to(s) for s in sites)
        ),
    )


def with_framework(catalog: Catalog, installed: InstalledFramework) -> Catalog:
    """The catalog, where what is installed replaces what it says of that release."""
    kin = [f for f in catalog.frameworks.values() if installed.name.startswith(f.name)]
    like = catalog.frameworks.get(installed.name, kin[-1])
    release = like.release.model_copy(update={"pythons": (installed.python,)})
    if like.config.build_per_toolchain:
        release = Release(pythons=(installed.python,), toolchain=installed.toolchain or "cpu")
    version = str(version_of(installed.name))
    facts = like.config.model_copy(update={"releases": {version: release}})
    return replace(
        catalog,
        frameworks=catalog.frameworks | {installed.name: Framework(like.name, version, facts)},
    )
