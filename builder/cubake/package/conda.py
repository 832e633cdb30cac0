"""From an installed tree, or a project's wheel, to conda packages."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cubake import files
from cubake.envs.condaspecs import python_dependencies, python_itself
from cubake.envs.installed import read_installed
from cubake.envs.pins import applicable
from cubake.errors import InputError
from cubake.formats import condapkg
from cubake.formats.wheel import UnpackedWheel
from cubake.journal import Journal
from cubake.package import binaries
from cubake.package.condadeps import native_dependencies
from cubake.package.licenses import conda_license_files, with_distinct_names
from cubake.package.relocation import Relocation
from cubake.package.sitelayout import lay_out
from cubake.package.supplements import Supplements
from cubake.package.wheel import refuse_credentials
from cubake.plan.artifacts import conda_build_string
from cubake.plan.job import Job
from cubake.plan.records import Finding
from cubake.plan.requirements import framework_to_run_with
from cubake.sandbox.box import Sandbox
from cubake.spec.names import SUBDIRS


@dataclass(frozen=True)
class FinishedConda:
    files: Sequence[Path]
    """One package, in each format that was asked for."""
    provided: Collection[str] = ()
    """The libraries whose packages were looked up while its dependencies were worked out."""
    findings: Sequence[Finding] = ()


def conda_from_prefix(
    job: Job, supplements: Supplements, box: Sandbox, journal: Journal
) -> FinishedConda:
    """Pack what was installed into the sandbox's `prefix`."""
    return _pack(job, box.host("prefix"), _describe(job, None, box), supplements, box, journal)


def conda_from_wheel(
    job: Job,
    wheel: UnpackedWheel,
    python: str,
    supplements: Supplements,
    box: Sandbox,
    journal: Journal,
) -> FinishedConda:
    """Pack the wheel as the project built it, with nothing bundled, for one Python."""
    refuse_credentials(wheel)
    root = box.host("out") / f"conda-py{python}"
    lay_out(wheel, python, root)
    binaries.strip(job, root, binaries.linked(root), box, journal)
    metadata = wheel.metadata
    requires = [
        *metadata.all("Requires-Dist"),
        *framework_to_run_with(job),
        *map(job.fill, job.settings.wheel.requires),
    ]
    about = _describe(job, python, box)
    about = replace(
        about,
        depends=[
            *python_itself(python),
            *python_dependencies(job, applicable(requires, python, job.cell.platform)),
        ],
        summary=about.summary or metadata.get("Summary"),
        license=about.license or metadata.get("License-Expression"),
    )
    return _pack(job, root, about, supplements, box, journal)


def _describe(job: Job, python: str | None, box: Sandbox) -> condapkg.Description:
    package, source = job.settings.package, box.host("src")
    if job.version is None:
        where = job.recipe.document.locate("package", "version")
        raise InputError("the project does not say its version", "set package.version", where)
    return condapkg.Description(
        name=job.conda_name,
        version=job.version,
        subdir=SUBDIRS[job.cell.platform],
        build=conda_build_string(job, python),
        build_number=package.build_number,
        depends=[],
        summary=package.summary,
        homepage=package.homepage,
        license=package.license,
        license_files=with_distinct_names(
            conda_license_files(job, source),
            source,
            box.host("out") / "licenses",
        ),
    )


def _pack(
    job: Job,
    root: Path,
    about: condapkg.Description,
    supplements: Supplements,
    box: Sandbox,
    journal: Journal,
) -> FinishedConda:
    relocation = Relocation(job, box)
    findings = list(relocation.rewrite_text(root))
    linked = binaries.linked(root)
    binaries.set_rpaths(root, linked, relocation.rpaths(root, linked), box, journal)
    for path in (path for path in files.walk(root) if not path.is_symlink()):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    needed = native_dependencies(job, root, linked, _sibling_libraries(box), box)
    about = replace(about, depends=sorted({*about.depends, *needed.specs}))
    folder, recipe = box.host("out") / "final", box.host("out") / "recipe"
    supplements.write(recipe, job, about.name, about.version, (), box)
    made = [
        condapkg.write(about, root, end, folder, box.epoch, recipe)
        for end in job.settings.conda.formats
    ]
    return FinishedConda(
        made,
        {name for elf in linked.values() for name in elf.needed},
        [*findings, *needed.findings],
    )


def _sibling_libraries(box: Sandbox) -> dict[str, str]:
    """A needed job's shared library ties this package to that very build of it."""
    packages = read_installed(box.host("needs")).values() if "needs" in box.mounts else ()
    return {
        Path(library).name: f"{package.name} =={package.version} {package.build}"
        for package in packages
        for library in package.libraries
        if not library.endswith(".a")
    }
