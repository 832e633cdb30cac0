"""A conda package's dependencies, by conda-forge's conventions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import Version

from cubake import files
from cubake.envs.installed import Installed, read_installed
from cubake.envs.pins import applicable
from cubake.formats.elf import Elf
from cubake.package.linkage import framework_folder
from cubake.plan.job import Job
from cubake.plan.records import Finding
from cubake.plan.requirements import conda_to_build_with, framework_to_run_with
from cubake.sandbox.box import Sandbox
from cubake.sandbox.workshop import framework_site, triple
from cubake.spec.names import SUBDIRS, conda_package

# gcc's own run exports are in its activation packages, which cubake does not install.
_COMPILER = {
    "libstdc++.so.6": "libstdcxx >={gcc}",
    "libgcc_s.so.1": "libgcc >={gcc}",
    "libgomp.so.1": "libgomp >={gcc}",
    "libatomic.so.1": "libgcc >={gcc}",
}


@dataclass
class Dependencies:
    specs: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)


def native_dependencies(
    job: Job, root: Path, binaries: Mapping[Path, Elf], siblings: Mapping[str, str], box: Sandbox
) -> Dependencies:
    """What the files under `root` link. `siblings` has a spec for each library of a needed job."""
    installed = read_installed(box.host("toolchain"))
    installed |= read_installed(box.host("target")) if "target" in box.mounts else {}
    depends = list(map(job.fill, job.settings.conda.depends))
    result = Dependencies({"__glibc >=2.28,<3.0.a0", *depends})
    if job.cell.toolchain.is_cuda:
        version = job.cell.toolchain.version
        result.specs.add(f"cuda-version >={version},<{version.major + 1}")
    gcc = installed[f"gxx_impl_{SUBDIRS[job.cell.platform]}"].version.partition(".")[0]
    glibc = box.host("toolchain") / triple(job) / "sysroot/lib64"
    own = {path.name for path in files.walk(root)}
    declared = _declared(job, installed)
    for soname, member in {name: m for m, elf in binaries.items() for name in elf.needed}.items():
        if soname in own or (glibc / soname).exists() or job.catalog.libraries.is_driver(soname):
            continue
        if job.toolkit and job.catalog.libraries.is_rocm(soname):
            continue  # conda-forge has no such ROCm, so it is the user's own
        if soname in _COMPILER or soname in siblings:
            result.specs.add(siblings.get(soname) or _COMPILER[soname].format(gcc=gcc))
            continue
        if "venv" in box.mounts and framework_folder(job, framework_site(box, job), soname):
            continue
        if job.toolkit and (spec := _instead_of_toolkit(job, soname)):
            result.specs.add(spec)
            continue
        owners = _owners(soname, installed.values())
        if specs := _exports(owners, declared):
            result.specs.update(specs)
        elif not {owner.name for owner in owners} & set(map(conda_package, depends)):
            result.findings.append(_undeclared(job, soname, member, owners))
    return result


def python_dependencies(job: Job, requirements: Iterable[Requirement]) -> list[str]:
    """Python requirements under conda-forge's names."""
    names = job.catalog.base.conda_names | {
        canonicalize_name(pypi): conda for pypi, conda in job.settings.conda.pypi_names.items()
    }
    # Linking decides which of the toolkit's libraries are needed.
    libraries = job.catalog.libraries.library.values()
    names = {wheel.name: "" for lib in libraries for wheel in lib.wheels.values()} | names
    names |= {
        canonicalize_name(n.wheel_name): n.conda_name for n in job.all_needs if "conda" in n.outputs
    }
    specs = []
    for requirement in requirements:
        name: str = canonicalize_name(requirement.name)
        if name := names.get(name, name):
            versions = ",".join(map(_conda_version, sorted(requirement.specifier, key=str)))
            specs.append(f"{name} {versions}".strip())
    return specs


def _conda_version(specifier: Specifier) -> str:
    if specifier.operator == "===":
        return f"=={specifier.version}"
    if specifier.version.endswith(".*"):
        return str(specifier).removeprefix("==")
    # Normalised, since conda refuses `1.0-rc1`.
    return f"{specifier.operator}{Version(specifier.version)}"


def python_itself(python: str) -> list[str]:
    minor = int(python.partition(".")[2])
    return [f"python >={python},<3.{minor + 1}.0a0", f"python_abi {python}.* *_cp3{minor}"]


def likely_dependencies(job: Job, python: str | None, requires: Iterable[str]) -> list[str]:
    """What the package and its check will want beyond the toolchain, as told before a build."""
    check = list(map(job.fill, job.settings.check.requires))
    jobs = [job, *job.all_needs]
    specs = [each.fill(spec) for each in jobs for spec in each.settings.conda.depends]
    specs += [f"cuda-version {job.cell.toolchain.version}.*"] * job.cell.toolchain.is_cuda
    if python:
        wanted = applicable(
            [*requires, *framework_to_run_with(job), *check], python, job.cell.platform
        )
        check = [*python_itself(python), *python_dependencies(job, wanted)]
    built_here = {each.conda_name for each in jobs}
    return [spec for spec in (*specs, *check) if conda_package(spec) not in built_here]


def _declared(job: Job, installed: Mapping[str, Installed]) -> list[Installed]:
    """The packages that the recipe or its toolchain names, and those that the recipe's depend on:
    `openblas` holds headers and links, and `libopenblas` the library."""
    own = [name for name in map(conda_package, conda_to_build_with(job)) if name in installed]
    parts = [conda_package(spec) for name in own for spec in installed[name].depends]
    names = [*map(conda_package, job.cell.toolchain.facts.packages), *own, *parts]
    return [installed[name] for name in dict.fromkeys(names) if name in installed]


def _instead_of_toolkit(job: Job, soname: str) -> str | None:
    """conda-forge's package of a library that came from an installed toolkit."""
    library, version = job.catalog.libraries.owner(soname), job.cell.toolchain.version
    if library is None:
        return None
    if version.major < 12:
        return f"cudatoolkit >={version},<12"
    return next(iter(library.conda), "cuda-cudart").removesuffix("-dev")


def _owners(soname: str, installed: Iterable[Installed]) -> list[Installed]:
    return [p for p in installed if any(path.rpartition("/")[2] == soname for path in p.libraries)]


def _exports(owners: list[Installed], declared: list[Installed]) -> list[str]:
    names = {owner.name for owner in owners}
    exported = [spec for p in declared for spec in p.exports if conda_package(spec) in names]
    return exported or [f"{p.name} >={p.version}" for p in declared if p.name in names]


def _undeclared(job: Job, soname: str, member: Path, owners: list[Installed]) -> Finding:
    libraries = job.catalog.libraries
    known = next(
        (n for n, lib in libraries.library.items() if lib is libraries.owner(soname)), None
    )
    cure = "Install it into the package, or name its package in build.conda"
    if known:
        cure = f"Add {known!r} to build.libraries"
    elif owners:
        cure = f"Add {owners[0].name!r} to build.conda"
    message = f"it links {soname}, which no declared dependency provides. {cure}"
    return Finding(rule="unresolved-library", severity="error", member=str(member), message=message)
