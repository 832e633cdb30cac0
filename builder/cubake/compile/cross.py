"""Telling each kind of build system that it builds for another platform."""

import json
import shlex

from cubake import files
from cubake.plan.job import Job
from cubake.sandbox.qemu import emulator_command, find_emulator
from cubake.sandbox.spec import Sandbox

_CMAKE = """\
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR {platform})
set(CMAKE_CROSSCOMPILING_EMULATOR "{kit}/bin/cubake-run")
"""

_MESON = """\
[binaries]
c = '{kit}/bin/gcc'
cpp = '{kit}/bin/g++'
ar = '{kit}/bin/ar'
strip = '{kit}/bin/strip'
pkg-config = 'pkg-config'
exe_wrapper = '{kit}/bin/cubake-run'

[host_machine]
system = 'linux'
cpu_family = '{platform}'
cpu = '{platform}'
endian = 'little'
"""

# CMake starts the build's own Python through this too.
_RUN = """\
case "$1" in {native}) exec "$@";; esac
{emulate}
"""


def prepare_cross(sandbox: Sandbox, job: Job) -> dict[str, str]:
    """Write the files that describe the target, and return the kit's scripts by name."""
    kit, platform = sandbox["kit"], job.cell.platform
    files.write_text(sandbox.host("kit") / "cross.cmake", _CMAKE.format(kit=kit, platform=platform))
    files.write_text(sandbox.host("kit") / "cross.ini", _MESON.format(kit=kit, platform=platform))
    native = [
        f"{shlex.quote(str(sandbox[n]))}/*"
        for n in ("venv", "python", "tools")
        if n in sandbox.mounts
    ]
    emulate = f'echo "$1 is for {platform}: install qemu-user-static to run it" >&2; exit 126'
    if qemu := find_emulator(platform):
        emulate = f'exec {shlex.join(emulator_command(sandbox, qemu))} "$@"'
    return {"bin/cubake-run": _RUN.format(native="|".join(native), emulate=emulate)}


def cross_variables(sandbox: Sandbox, job: Job) -> dict[str, object]:
    platform = job.cell.platform
    variables: dict[str, object] = {"CMAKE_TOOLCHAIN_FILE": sandbox["kit"] / "cross.cmake"}
    if python := job.cell.python:
        abi = f"cpython-{python.replace('.', '')}-{platform}-linux-gnu"
        config = {"SOABI": abi, "EXT_SUFFIX": f".{abi}.so", "MULTIARCH": f"{platform}-linux-gnu"}
        variables |= {
            "_PYTHON_HOST_PLATFORM": f"linux-{platform}",
            "SETUPTOOLS_EXT_SUFFIX": config["EXT_SUFFIX"],
            "CUBAKE_CROSS": json.dumps({"machine": platform, "config": config}),
        }
    return variables
