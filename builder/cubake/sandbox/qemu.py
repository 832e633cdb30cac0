"""Running another platform's programs in a sandbox, under this machine's qemu."""

import os
import shlex
from pathlib import Path

from cubake import files, host
from cubake.formats.elf import read_elf
from cubake.sandbox.host_mounts import expose_libraries
from cubake.sandbox.spec import Sandbox


def find_emulator(platform: str) -> Path | None:
    names = (f"qemu-{platform}-static", f"qemu-{platform}", f"qemu-execve-{platform}")
    found = next(filter(None, map(host.program, names)), None)
    return Path(found).resolve() if found else None


def emulator_command(sandbox: Sandbox, qemu: Path) -> list[str]:
    """The sandbox must have `target-system` mounted."""
    elf = read_elf(qemu)
    if elf and elf.needed:
        folders = (path.replace("$ORIGIN", str(qemu.parent)) for path in elf.rpaths)
        expose_libraries(sandbox, [Path(os.path.normpath(folder)) for folder in folders])
    # At its own place, where its RPATH holds; but the sandbox's /usr/bin is taken.
    inside = qemu
    if qemu.parent == Path("/usr/bin"):
        inside = sandbox.mount("qemu", qemu)
    else:
        sandbox.expose(qemu)
    sysroot = next(sandbox.host("target-system").glob("*-conda-linux-gnu/sysroot"))
    libraries = f"LD_LIBRARY_PATH={sandbox.to_inside(sysroot)}/lib64:{sandbox['target-system']}/lib"
    return [str(inside), "-L", str(sandbox.to_inside(sysroot)), "-E", libraries]


def emulate(sandbox: Sandbox, qemu: Path, script: Path, program: Path, name: Path) -> None:
    """Write a `script` that runs `program`, which takes `name` for its own path."""
    command = shlex.join([*emulator_command(sandbox, qemu), "-0", str(name), str(program)])
    files.write_text(script, f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
