"""Installing a conda package with a real solve, as a user would, and importing it."""

from collections.abc import Sequence
from pathlib import Path

from cubake.check.running import import_modules
from cubake.envs import conda
from cubake.envs.condainstall import MissingPins, solve_locked
from cubake.envs.locks import JobPins
from cubake.formats.elf import read_elf
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.emulation import emulate, find_emulator
from cubake.sandbox.mounts import mount_conda
from cubake.spec.lock import Request
from cubake.spec.names import exact_spec
from cubake.store.cache import Cache


def install_conda(
    job: Job,
    packages: Sequence[Path],
    siblings: Sequence[Path],
    imports: Sequence[str],
    requires: Sequence[str],
    box: Sandbox,
    pins: JobPins,
    cache: Cache,
    journal: Journal,
    *,
    locked: bool,
) -> None:
    """`box` is a new sandbox with no toolchain. `siblings` are the packages of needed jobs.

    With `locked`, a package that the job's locks do not pin is a `MissingPins` error.
    """
    channel = conda.make_channel(box.scratch / "channel", [*packages, *siblings], job.cell.platform)
    exact = [exact_spec(package.name) for package in packages]
    prefix = box.mount("prefix", box.scratch / "prefix")
    box.path.insert(0, prefix / "bin")
    box.env |= {
        "CONDA_PREFIX": str(prefix),
        "CMAKE_PREFIX_PATH": str(prefix),
    }
    box.env["PKG_CONFIG_LIBDIR"] = f"{prefix}/lib/pkgconfig:{prefix}/share/pkgconfig"

    def install(specs: Sequence[str]) -> None:
        try:
            solved = solve_locked(job, specs, channel, pins, cache, journal)
        except MissingPins as missing:
            if locked:
                raise
            solved = missing.unlocked
        conda.install(
            solved, box.host("prefix"), box.ground.seen_at("prefix"), cache, journal, channel
        )
        if qemu := job.cell.is_cross and find_emulator(job.cell.platform):
            mount_conda(box, "target-system", pins.base["target-system"], cache, journal)
            for program in box.host("prefix").glob("bin/*"):
                if program.is_file() and read_elf(program):
                    original = prefix / "bin" / program.name
                    emulate(box, qemu, box.scratch / "emulated" / program.name, original, original)
            box.path.insert(0, box.folder("emulated"))

    if imports or not requires:
        install(exact)
    if imports:
        import_modules(job, imports, box, journal)
    if requires:  # only now, so that they cannot hide a dependency that is not declared
        install([*exact, *requires])


def prefetch_conda(job: Job, box: Sandbox, pins: JobPins, cache: Cache, journal: Journal) -> None:
    """Download the locked packages that the check may install, and their channel records."""
    platform = job.cell.platform
    nothing = Request(kind="conda", platform=platform, requires=())
    conda.solve(nothing, pins.preferred(), cache, journal, among=pins.conda_files(platform))
    for number, locked in enumerate(pins.conda.values()):
        conda.install(locked, box.scratch / f"check-{number}", None, cache, journal)
