"""Builds and installs a CMake project that has no Python."""

import re
from dataclasses import dataclass

from cubake.compile.compilation import Compilation
from cubake.compile.variables import cmake_defines
from cubake.errors import CubakeError


@dataclass(frozen=True)
class CMakeProject:
    """The name and version that a project's `project()` command gave, if it gave them."""

    name: str | None
    version: str | None


def build_and_install(compilation: Compilation) -> CMakeProject:
    """Configure and build the project, and install it into the sandbox's `prefix` folder."""
    sandbox = compilation.sandbox
    defines = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": sandbox.prefix,
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CMAKE_POSITION_INDEPENDENT_CODE": "ON",  # so a static library can go into a wheel
        **cmake_defines(compilation.job),
    }
    options = [f"-D{name}={value}" for name, value in defines.items()]
    options += ["-GNinja", "-Wno-unused-cli", "-B", str(sandbox.build)]

    compilation.run("configuring", ["cmake", *options, "-S", "."])
    both = 'cmake --build "$0" && cmake --install "$0"'
    compilation.run("the build", ["bash", "-c", both, str(sandbox.build)])
    if not any(sandbox.host.prefix.iterdir()):
        raise CubakeError("the project installed nothing", "add install() rules to CMakeLists.txt")
    cache = (sandbox.host.build / "CMakeCache.txt").read_text(errors="replace")
    found = dict(re.findall(r"^CMAKE_PROJECT_(NAME|VERSION):\w+=(.+)$", cache, re.M))
    return CMakeProject(found.get("NAME"), found.get("VERSION"))
