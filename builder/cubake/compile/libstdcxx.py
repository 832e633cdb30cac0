"""Linking new C++ so that it loads on a manylinux_2_28 system.

`-lstdc++` finds a linker script: symbols come from an old shared libstdc++ where it has them, and
the rest from the compiler's static one, hidden. A wholly static copy crashes beside torch's.
A cross build, which links no framework, takes all from the static one.
"""

import shlex
from pathlib import Path

from cubake import files
from cubake.cache.cache import Cache
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import triple
from cubake.sandbox.spec import Sandbox

# gcc 13's <iostream> leaves setting up std::cout to the library, which the old one never does.
_SHIM = """\
#include <ios>
namespace std {
static ios_base::Init streams;
__attribute__((visibility("hidden"))) void ios_base_library_init() {}
}
"""

_PREPARE = """\
cd {folder}
{gxx} -O2 -fPIC -c shim.cpp -o shim.o
{ar} qcD libcubake_shim.a shim.o
{gxx} -dumpspecs > specs
"""


def mount_old_runtime(sandbox: Sandbox, job: Job, key: str, cache: Cache, log: JobLog) -> list[str]:
    """Mount the linker scripts, and return the flags that use them."""

    def fill(folder: Path) -> None:
        folder.mkdir()
        inside = sandbox.mount("runtime", folder, writable=True)
        old = sandbox["old-runtime"] / "lib"
        (folder / "shim.cpp").write_text(_SHIM)
        if job.cell.is_cross:
            (folder / "libstdc++.so").write_text("GROUP(-l:libstdc++.a)\n")
        else:
            (folder / "libstdc++.so").write_text(
                f'GROUP("{old}/libstdc++.so.6" -l:libcubake_shim.a -l:libstdc++.a)\n'
            )
            (folder / "libgcc_s.so").write_text(f'GROUP("{old}/libgcc_s.so.1" -lgcc)\n')
        script = _PREPARE.format(
            folder=shlex.quote(str(inside)), gxx=f"{triple(job)}-g++", ar=f"{triple(job)}-ar"
        )
        sandbox.bash(script, log, cwd=sandbox["home"])

    name = files.digest(key, sandbox["old-runtime"], _SHIM, _PREPARE)[:20]
    folder = sandbox.mount("runtime", cache.folder("envs", name, fill))
    return [
        # gcc's built-in ones. conda's add the toolchain as an RPATH, which a wheel must not have.
        *[f"-specs={folder}/specs"] * ("wheel" in job.outputs),
        "-Wl,--allow-shlib-undefined",  # conda's own libraries need the new libstdc++
        f"-L{folder}",
        "-Wl,--exclude-libs,libstdc++.a:libcubake_shim.a",
        "-Wl,--gc-sections",
    ]
