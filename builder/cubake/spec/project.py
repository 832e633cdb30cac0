"""What can be learned about a project by reading its files, without running any."""

import configparser
import email
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from cubake.errors import InputError, Location
from cubake.spec.document import read_text, read_toml
from cubake.spec.model import Mistake, parse_requirement, parsed_by, validate
from cubake.spec.recipe import parse_version

_Requirements = tuple[Annotated[str, parsed_by(parse_requirement)], ...]


class _BuildSystem(BaseModel):
    requires: _Requirements = ("setuptools>=40.8.0",)
    backend: str = Field("setuptools.build_meta:__legacy__", alias="build-backend")


class _Metadata(BaseModel):
    name: str | None = None
    version: Annotated[str, parsed_by(parse_version)] | None = None
    dependencies: _Requirements = ()
    dynamic: tuple[str, ...] = ()


class _Pyproject(BaseModel):
    build_system: _BuildSystem = Field(
        default_factory=lambda: _BuildSystem.model_validate({}), alias="build-system"
    )
    project: _Metadata | None = None
    tool: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Project:
    is_python: bool
    name: str | None = None
    version: str | None = None
    backend: str = ""
    build_requires: tuple[str, ...] = ()
    dependencies: tuple[str, ...] | None = None
    """None where only the build back end can tell."""
    abi: str = "cpython"


def read_project(root: Path) -> Project:
    file = root / "pyproject.toml"
    if file.is_file():
        document = read_toml(file)
        pyproject = validate(_Pyproject, document.data, document)
        # A C++ project may have a pyproject.toml for nothing but its linters.
        is_python = bool({"project", "build-system"} & document.data.keys())
    else:
        pyproject, is_python = _Pyproject(), False
    if not is_python and not (root / "setup.py").is_file():
        return _cmake_project(root / "CMakeLists.txt")
    static = pyproject.project
    name, version = _legacy_identity(root)
    return Project(
        is_python=True,
        name=(static and static.name) or name,
        version=(static and static.version) or version,
        backend=pyproject.build_system.backend,
        build_requires=pyproject.build_system.requires,
        dependencies=static.dependencies
        if static and "dependencies" not in static.dynamic
        else None,
        abi=_abi(pyproject.tool),
    )


def has_cuda_sources(root: Path) -> bool:
    for folder, folders, names in os.walk(root):
        if Path(folder) != root and {"pyvenv.cfg", "CMakeCache.txt"} & set(names):
            folders.clear()
        elif any(name.endswith(".cu") for name in names):
            return True
        folders[:] = [name for name in folders if not name.startswith(".")]
    return False


def read_version(file: Path) -> str:
    text = read_text(file)
    found = re.search(
        r"""^\s*(?:__version__|VERSION|version)\b[^=\n]*=(?:[\w\s]+=)?\s*["']([^"']+)["']""",
        text,
        re.M,
    )
    try:
        return str(parse_version(found[1] if found else text.strip()))
    except Mistake:
        hint = 'it should hold __version__ = "1.0.0", or just the version'
        raise InputError("holds no version", hint, Location(file)) from None


def _cmake_project(file: Path) -> Project:
    if not file.is_file():
        return Project(is_python=False)
    text = re.sub(r"#.*", "", file.read_text("utf-8-sig", "replace"))
    call = re.search(r'^\s*project\s*\(\s*"?(\w[\w.-]*)"?(?=[\s)])([^)]*)', text, re.I | re.M)
    version = call and re.search(r'\bVERSION\s+"?(\d+(\.\d+)*)"?(\s|$)', call[2])
    return Project(False, call[1] if call else None, version[1] if version else None, "cmake")


def _legacy_identity(root: Path) -> tuple[str | None, str | None]:
    """Name and version from an sdist's PKG-INFO or from setup.cfg."""
    if (file := root / "PKG-INFO").is_file():
        message = email.message_from_string(file.read_text("utf-8", "replace"))
        return message["Name"], message["Version"]
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(root / "setup.cfg", encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError):
        return None, None  # setuptools will explain it
    return parser.get("metadata", "name", fallback=None), None


def _abi(tool: dict[str, dict[str, Any]]) -> str:
    wheel = tool.get("scikit-build", {}).get("wheel")
    api = str(wheel.get("py-api", "")) if isinstance(wheel, dict) else ""
    if api.startswith("py"):
        return "none"
    return (
        "abi3"
        if api.startswith("cp") or tool.get("meson-python", {}).get("limited-api")
        else "cpython"
    )
