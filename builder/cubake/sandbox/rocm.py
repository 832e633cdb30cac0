"""Giving a check the ROCm runtime, which no wheel bundles or requires."""

from collections.abc import Callable, Iterable
from pathlib import Path

from cubake.errors import CubakeError
from cubake.formats.elf import read_elf
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.plan.toolkit import rocm_parts
from cubake.sandbox.host_mounts import expose_libraries
from cubake.sandbox.spec import Sandbox

_USUAL = Path("/opt/rocm/lib")


def provide_rocm(
    sandbox: Sandbox, job: Job, needed: Iterable[str], toolchain: Callable[[], Path], log: JobLog
) -> None:
    """This machine's, or else the one that the job was built with."""
    wanted = sorted(filter(job.catalog.libraries.is_rocm, needed))
    if not wanted:
        return
    if all((_USUAL / name).exists() for name in wanted):
        expose_libraries(sandbox, [_USUAL.parent.resolve(), *Path("/opt").glob("amdgpu")])
        sandbox.search_libraries(_USUAL.resolve())
        return
    if job.toolkit:
        expose_libraries(sandbox, [])
    elif job.cell.toolchain.config.needs_toolkit:
        raise CubakeError(
            f"it needs {wanted[0]}, which {_USUAL} lacks", "name a ROCm with --toolkit"
        )
    else:
        log.warn(f"this machine has no ROCm, so checks load {job.cell.toolchain.name}'s runtime")
    # Only these and what they need, so that the toolchain hides no other missing library.
    root = job.toolkit.root if job.toolkit else toolchain()
    folder, lent = rocm_parts(root).libraries, sandbox.scratch / "rocm"
    inside = sandbox.mount("toolkit", root) / folder.relative_to(root)
    lent.mkdir()
    while wanted:
        name = wanted.pop()
        elf = read_elf(folder / name) if (folder / name).exists() else None
        if elf and not (lent / name).is_symlink():
            (lent / name).symlink_to(inside / name)
            wanted += elf.needed
            if name.startswith(("libamdhip64.", "libhiprtc.")):  # they open it without linking it
                wanted += [path.name for path in folder.glob("libamd_comgr.so.*")]
    sandbox.search_libraries(sandbox.mount("rocm", lent))
