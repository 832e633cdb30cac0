"""Runs the build back end of a requirement that has only an sdist, always in a sandbox."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cubake import files, host
from cubake.envs.pins import SDIST_PYTHON, SDIST_TOOLCHAIN, Pins
from cubake.envs.pypi import Uv, point_at
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.journal import Journal
from cubake.sandbox.box import Sandbox
from cubake.sandbox.ground import find_bubblewrap, lay_ground
from cubake.sandbox.mounts import mount_conda, mount_wheels
from cubake.spec.project import read_project
from cubake.store.cache import Cache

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
    tools: Mapping[str, Pins]
    cache: Cache
    journal: Journal

    def declared_requirements(self) -> tuple[str, ...]:
        """Its `build-system.requires`. Reading them runs none of its code."""
        with tempfile.TemporaryDirectory(dir=self.cache.area("tmp")) as scratch:
            return read_project(self._unpack(Path(scratch))).build_requires

    def dynamic_requirements(self, installed: Pins) -> list[str]:
        """What its back end wants beyond the declared requirements, which are `installed`."""
        with tempfile.TemporaryDirectory(dir=self.cache.area("tmp")) as scratch:
            return list(self._hook("requires", installed, Path(scratch)))

    def build(self, installed: Pins, folder: Path) -> None:
        """Put its wheel in `folder`."""
        with tempfile.TemporaryDirectory(dir=self.cache.area("tmp")) as scratch:
            wheel = Path(scratch, "out", Path(self._hook("build", installed, Path(scratch))).name)
            if wheel.is_symlink() or wheel.suffix != ".whl" or not wheel.is_file():
                raise CubakeError("its build back end wrote no wheel")
            files.copy(wheel, folder / wheel.name)

    def _unpack(self, scratch: Path) -> Path:
        archives.unpack(self.archive, scratch / "unpacked", self.name)
        return archives.top_folder(scratch / "unpacked")

    def _hook(self, hook: str, installed: Pins, scratch: Path) -> Any:
        box = self._sandbox(installed, scratch)
        python = box["tools"] / "bin/python"
        arguments = [box["drivers"], box["venv"] / "bin/python", box["out"]]
        box.run(
            [python, "-I", "-B", "-c", _HOOK, hook, *arguments],
            self.journal,
            cwd=box["src"],
            timeout=_TIMEOUT,
            shown=["build", hook, self.name],
        )
        return json.loads((box.host("out") / "answer.json").read_bytes())

    def _sandbox(self, installed: Pins, scratch: Path) -> Sandbox:
        tools, cache, journal = self.tools, self.cache, self.journal
        if not find_bubblewrap(tools, cache, journal):
            raise CubakeError("user namespaces are forbidden here, so there is no sandbox for it")
        box = Sandbox(lay_ground(tools, cache, journal, isolate=True), scratch, host.DEFAULT_EPOCH)
        box.mount("src", self._unpack(scratch), writable=True)
        box.folder("out")
        mount_wheels(box, "drivers", tools["drivers"], cache, journal, "--compile-bytecode")
        mount_conda(box, "python", tools[SDIST_PYTHON], cache, journal)
        venv, uv = scratch / "venv", Uv(cache, journal)
        uv.create(venv, box.host("python") / "bin/python")
        uv.install(installed, ["--python", venv / "bin/python"])
        point_at(venv, box["python"])
        toolchain = mount_conda(box, "toolchain", tools[SDIST_TOOLCHAIN], cache, journal)
        box.path[:0] = [box.mount("venv", venv) / "bin", box.folder("compilers")]
        for name, program in _PROGRAMS.items():
            real = toolchain / "bin" / f"{host.machine()}-conda-linux-gnu-{program}"
            (box.host("compilers") / name).symlink_to(real)
        # The sandboxes that will load it have a far older libstdc++ than the compiler's.
        runtime = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
        box.env |= {"CC": "gcc", "CXX": "g++", "AR": "ar", "LDFLAGS": runtime}
        box.env |= {"LDSHARED": "gcc -shared -pthread", "LDCXXSHARED": "g++ -shared -pthread"}
        return box
