"""Gives a check the libraries, such as libGL, that a manylinux wheel may take from the system."""

from collections.abc import Callable, Iterable
from pathlib import Path

from cubake import files
from cubake.formats.elf import read_elf
from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.sandbox.mounts import mount_libraries
from cubake.sandbox.spec import SYSTEM_LIBRARIES


def with_system_libraries(
    sandbox: BuildSandbox, job: Job, needed: Iterable[str], toolchain: Callable[[], Path]
) -> BuildSandbox:
    """Copy from the toolchain those of them that are `needed`, and that the sandbox lacks."""
    glibc = {path.name for path in sandbox.system.glob("*-conda-linux-gnu/sysroot/lib64/*")}
    present = glibc | set(SYSTEM_LIBRARIES)
    wanted = [name for name in needed if job.catalog.manylinux.provides(name)]
    wanted, folder = [name for name in wanted if name not in present], sandbox.scratch / "system"
    if not wanted or job.cell.is_cross or not sandbox.isolated or sandbox.host_libraries:
        return sandbox
    libraries = toolchain() / "lib"
    while wanted:
        name = wanted.pop()
        if name not in present and (libraries / name).exists():
            present.add(name)
            files.copy(libraries / name, folder / name)
            wanted += elf.needed if (elf := read_elf(folder / name)) else ()
    return mount_libraries(sandbox, "system", folder) if folder.exists() else sandbox
