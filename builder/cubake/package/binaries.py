"""Strips a package's libraries and programs and sets their RPATHs, with the sandbox's tools."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cubake.formats.elf import Elf, read_tree
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import BuildSandbox, triple


def linked(root: Path) -> dict[Path, Elf]:
    """Return the shared libraries and programs under `root`, by their relative paths."""
    return {member: elf for member, elf in read_tree(root).items() if elf.linked}


def strip(
    job: Job, root: Path, binaries: Mapping[Path, Elf], sandbox: BuildSandbox, log: JobLog
) -> None:
    """Strip `binaries`. Call it before `set_rpaths`: stripping after patchelf breaks alignment."""
    if binaries and job.settings.wheel.strip:
        members = [str(sandbox.to_inside(root / member)) for member in binaries]
        sandbox.run([f"{triple(job)}-strip", "--strip-unneeded", *members], log)


def set_rpaths(
    root: Path,
    binaries: Mapping[Path, Elf],
    wanted: Mapping[Path, Sequence[str]],
    sandbox: BuildSandbox,
    log: JobLog,
) -> None:
    for member, rpaths in wanted.items():
        if tuple(rpaths) != binaries[member].rpaths:
            (root / member).chmod((root / member).stat().st_mode | 0o200)
            # RPATH, not RUNPATH: another CUDA on LD_LIBRARY_PATH must not win over the package's.
            change = (
                ["--force-rpath", "--set-rpath", ":".join(rpaths)] if rpaths else ["--remove-rpath"]
            )
            sandbox.run(["patchelf", *change, sandbox.to_inside(root / member)], log)
