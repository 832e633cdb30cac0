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
from cubake.sandbox.mounts import mount_conda, mount_wheels
from cubake.sandbox.spec import Sandbox
from cubake.spec.project import read_project

_TIMEOUT = 3600
_PROGRAMS = {name: name for name in ("gcc", "g++", "ar", "ranlib", "ld", "strip")}
_PROGRAMS |= {"cc": "gcc", "c++": "g++"}
_HOOK = """
import json, sys
hook, drivers, python, out = sys.argv[1:]
sys.path.append(drivers)
import build
builder = build.ProjectBuilder(".", python)
if hook == "requires":
    answer = sorted(builder.get_requires_for_build("wheel"))
else:
    answer = builder.build("wheel", out)
with open(f"{out}/answer.json", "w") as file:
    json.dump(answer, file)
"""


@dataclass(frozen=True)
class SdistBuild:
    """One downloaded sdist, and the locked programs that build it for this machine."""

    archive: Path
    name: str
    """The file's name on its index."""
    tools: Mapping[str, LockedEnv]
    cache: Cache
    log: JobLog

    def declared_requirements(self) -> tuple[str, ...]:
        """Its `build-system.requires`. Reading them runs none of its code."""
        with tempfile.TemporaryDirectory(dir=self.cache.area("tmp")) as scratch:
            return read_project(self._unpack(Path(scratch))).build_requires

    def dynamic_requirements(self, installed: LockedEnv) -> list[str]:
        """What its back end wants beyond the declared requirements, which are `installed`."""
        with tempfile.TemporaryDirectory(dir=self.cache.area("tmp")) as scratch:
            return list(self._hook("requires", installed, Path(scratch)))

    def build(self, installed: LockedEnv, folder: Path) -> None:
        """Put its wheel in `folder`."""
        with tempfile.TemporaryDirectory(dir=self.cache.area("tmp")) as scratch:
            wheel = Path(scratch, "out", Path(self._hook("build", installed, Path(scratch))).name)
            if wheel.is_symlink() or wheel.suffix != ".whl" or not wheel.is_file():
                raise CubakeError("its build back end wrote no wheel")
            files.copy(wheel, folder / wheel.name)

    def _unpack(self, scratch: Path) -> Path:
        archives.unpack(self.archive, scratch / "unpacked", self.name)
        return archives.top_folder(scratch / "unpacked")

    def _hook(self, hook: str, installed: LockedEnv, scratch: Path) -> Any:
        sandbox = self._sandbox(installed, scratch)
        python = sandbox["tools"] / "bin/python"
        arguments = [sandbox["drivers"], sandbox["venv"] / "bin/python", sandbox["out"]]
        sandbox.run(
            [python, "-I", "-B", "-c", _HOOK, hook, *arguments],
            self.log,
            cwd=sandbox["src"],
            timeout=_TIMEOUT,
            shown=["build", hook, self.name],
        )
        return json.loads((sandbox.host("out") / "answer.json").read_bytes())

    def _sandbox(self, installed: LockedEnv, scratch: Path) -> Sandbox:
        tools, cache, log = self.tools, self.cache, self.log
        if not find_bubblewrap(tools, cache, log):
            raise CubakeError("user namespaces are forbidden here, so there is no sandbox for it")
        sandbox = Sandbox(
            detect_isolation(tools, cache, log, isolate=True), scratch, host.DEFAULT_EPOCH
        )
        sandbox.mount("src", self._unpack(scratch), writable=True)
        sandbox.folder("out")
        mount_wheels(sandbox, "drivers", tools["drivers"], cache, log, "--compile-bytecode")
        mount_conda(sandbox, "python", tools[SDIST_PYTHON], cache, log)
        venv, uv = scratch / "venv", Uv(cache, log)
        uv.create(venv, sandbox.host("python") / "bin/python")
        uv.install(installed, ["--python", venv / "bin/python"])
        point_at(venv, sandbox["python"])
        toolchain = mount_conda(sandbox, "toolchain", tools[SDIST_TOOLCHAIN], cache, log)
        sandbox.path[:0] = [sandbox.mount("venv", venv) / "bin", sandbox.folder("compilers")]
        for name, program in _PROGRAMS.items():
            real = toolchain / "bin" / f"{host.machine()}-conda-linux-gnu-{program}"
            (sandbox.host("compilers") / name).symlink_to(real)
        # The sandboxes that will load it have a far older libstdc++ than the compiler's.
        runtime = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
        sandbox.env |= {"CC": "gcc", "CXX": "g++", "AR": "ar", "LDFLAGS": runtime}
        sandbox.env |= {"LDSHARED": "gcc -shared -pthread", "LDCXXSHARED": "g++ -shared -pthread"}
        return sandbox
