"""Runs the build back end of a requirement that has only an sdist, always in a sandbox."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cubake import files, host
from cubake.cache.cache import Cache
from cubake.envs.locked_env import SDIST_PYTHON, SDIST_TOOLCHAIN, LockedEnv
from cubake.envs.uv import Uv, point_at
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.log import JobLog
from cubake.sandbox.bubblewrap import detect_isolation, find_bubblewrap
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.sandbox.mounts import mount_conda, mount_wheels
from cubake.spec.project import read_project

_TIMEOUT = 3600
_PROGRAMS = {name: name for name in ("gcc", "g++", "ar", "ranlib", "ld", "strip")}
_PROGRAMS |= {"cc": "gcc", "c++": "g++"}
_VARIABLES = {
    "CC": "gcc",
    "CXX": "g++",
    "AR": "ar",
    # The sandboxes that will load the wheel have a far older libstdc++ than the compiler's.
    "LDFLAGS": "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL",
    "LDSHARED": "gcc -shared -pthread",
    "LDCXXSHARED": "g++ -shared -pthread",
}
_HOOK = """
import json, sys
hook, build_tools, python, out = sys.argv[1:]
sys.path.append(build_tools)
import build
builder = build.ProjectBuilder(".", python)
if hook == "requires":
    result = sorted(builder.get_requires_for_build("wheel"))
else:
    result = builder.build("wheel", out)
with open(f"{out}/result.json", "w") as file:
    json.dump(result, file)
"""


@dataclass(frozen=True)
class SdistBuild:
    """Builds one downloaded sdist for this machine, with the locked programs in `tools`."""

    archive: Path
    name: str
    """The file's name on its index."""
    tools: Mapping[str, LockedEnv]
    cache: Cache
    log: JobLog

    def declared_requirements(self) -> tuple[str, ...]:
        """Return the sdist's `build-system.requires`. Reading them runs none of its code."""
        with tempfile.TemporaryDirectory(dir=self.cache.subfolder("tmp")) as scratch:
            return read_project(self._unpack(Path(scratch))).build_requires

    def dynamic_requirements(self, installed: LockedEnv) -> list[str]:
        """Return what the back end needs besides the declared requirements, once `installed`."""
        with tempfile.TemporaryDirectory(dir=self.cache.subfolder("tmp")) as scratch:
            return list(self._hook("requires", installed, Path(scratch)))

    def build(self, installed: LockedEnv, folder: Path) -> None:
        """Build the wheel, and put it in `folder`."""
        with tempfile.TemporaryDirectory(dir=self.cache.subfolder("tmp")) as scratch:
            wheel = Path(scratch, "out", Path(self._hook("build", installed, Path(scratch))).name)
            if wheel.is_symlink() or wheel.suffix != ".whl" or not wheel.is_file():
                raise CubakeError("its build back end wrote no wheel")
            files.copy(wheel, folder / wheel.name)

    def _unpack(self, scratch: Path) -> Path:
        archives.unpack(self.archive, scratch / "unpacked", self.name)
        return archives.top_folder(scratch / "unpacked")

    def _hook(self, hook: str, installed: LockedEnv, scratch: Path) -> Any:
        sandbox = self._sandbox(installed, scratch)
        python = sandbox.tools / "bin/python"
        arguments = [sandbox.build_tools, sandbox.venv / "bin/python", sandbox.out]
        sandbox.run(
            [python, "-I", "-B", "-c", _HOOK, hook, *arguments],
            self.log,
            cwd=sandbox.source,
            timeout=_TIMEOUT,
            shown=["build", hook, self.name],
        )
        return json.loads((sandbox.host.out / "result.json").read_bytes())

    def _sandbox(self, installed: LockedEnv, scratch: Path) -> BuildSandbox:
        tools, cache, log = self.tools, self.cache, self.log
        if not find_bubblewrap(tools, cache, log):
            raise CubakeError("user namespaces are forbidden here, so there is no sandbox for it")
        isolation = detect_isolation(tools, cache, log, isolate=True)
        sandbox = BuildSandbox.create(isolation, scratch, host.DEFAULT_EPOCH)
        sandbox = sandbox.with_mount("src", self._unpack(scratch), writable=True).with_folder("out")
        sandbox = mount_wheels(
            sandbox, "drivers", tools["drivers"], cache, log, "--compile-bytecode"
        )
        sandbox = mount_conda(sandbox, "python", tools[SDIST_PYTHON], cache, log)
        venv, uv = scratch / "venv", Uv(cache, log)
        uv.create(venv, sandbox.host.python / "bin/python")
        uv.install(installed, ["--python", venv / "bin/python"])
        point_at(venv, sandbox.python)
        sandbox = mount_conda(sandbox, "toolchain", tools[SDIST_TOOLCHAIN], cache, log)
        sandbox = sandbox.with_mount("venv", venv).with_folder("compilers")
        compilers = sandbox.mounts["compilers"]
        for name, program in _PROGRAMS.items():
            real = sandbox.toolchain / "bin" / f"{host.machine()}-conda-linux-gnu-{program}"
            (compilers.host / name).symlink_to(real)
        return sandbox.with_path(sandbox.venv / "bin", compilers.inside).with_variables(_VARIABLES)
