"""Installing a conda package with a real solve, as a user would, and importing it."""

from collections.abc import Sequence
from pathlib import Path

from cubake.cache.cache import Cache
from cubake.check.running import import_modules
from cubake.envs import conda
from cubake.envs.conda_install import MissingPins, solve_locked
from cubake.envs.job_locks import JobLocks
from cubake.formats.elf import read_elf
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.mounts import mount_conda
from cubake.sandbox.qemu import emulate, find_emulator
from cubake.sandbox.spec import Sandbox
from cubake.spec.lock import EnvSpec
from cubake.spec.names import exact_spec


def install_conda(
    job: Job,
    packages: Sequence[Path],
    siblings: Sequence[Path],
    imports: Sequence[str],
    requires: Sequence[str],
    sandbox: Sandbox,
    pins: JobLocks,
    cache: Cache,
    log: JobLog,
    *,
    locked: bool,
) -> None:
    """`box` is a new sandbox with no toolchain. `siblings` are the packages of needed jobs.

    With `locked`, a package that the job's locks do not pin is a `MissingPins` error.
    """
    channel = conda.make_channel(
        sandbox.scratch / "channel", [*packages, *siblings], job.cell.platform
    )
    exact = [exact_spec(package.name) for package in packages]
    prefix = sandbox.mount("prefix", sandbox.scratch / "prefix")
    sandbox.path.insert(0, prefix / "bin")
    sandbox.env |= {
        "CONDA_PREFIX": str(prefix),
        "CMAKE_PREFIX_PATH": str(prefix),
    }
    sandbox.env["PKG_CONFIG_LIBDIR"] = f"{prefix}/lib/pkgconfig:{prefix}/share/pkgconfig"

    def install(specs: Sequence[str]) -> None:
        try:
            solved = solve_locked(job, specs, channel, pins, cache, log)
        except MissingPins as missing:
            if locked:
                raise
            solved = missing.unlocked
        conda.install(
            solved,
            sandbox.host("prefix"),
            sandbox.isolation.mount_point("prefix"),
            cache,
            log,
            channel,
        )
        if qemu := job.cell.is_cross and find_emulator(job.cell.platform):
            mount_conda(sandbox, "target-system", pins.base["target-system"], cache, log)
            for program in sandbox.host("prefix").glob("bin/*"):
                if program.is_file() and read_elf(program):
                    original = prefix / "bin" / program.name
                    emulate(
                        sandbox,
                        qemu,
                        sandbox.scratch / "emulated" / program.name,
                        original,
                        original,
                    )
            sandbox.path.insert(0, sandbox.folder("emulated"))

    if imports or not requires:
        install(exact)
    if imports:
        import_modules(job, imports, sandbox, log)
    if requires:  # only now, so that they cannot hide a dependency that is not declared
        install([*exact, *requires])


def prefetch_conda(job: Job, sandbox: Sandbox, pins: JobLocks, cache: Cache, log: JobLog) -> None:
    """Download the locked packages that the check may install, and their channel records."""
    platform = job.cell.platform
    nothing = EnvSpec(kind="conda", platform=platform, requires=())
    conda.solve(nothing, pins.preferred(), cache, log, among=pins.conda_files(platform))
    for number, locked in enumerate(pins.conda.values()):
        conda.install(locked, sandbox.scratch / f"check-{number}", None, cache, log)
