"""Rules on the file as a whole: does it keep what its name and metadata promise?"""

import re
from collections.abc import Iterator

from packaging.tags import parse_tag
from packaging.utils import (
    InvalidWheelFilename,
    canonicalize_name,
    canonicalize_version,
    parse_wheel_filename,
)

from cubake.audit.contents import Contents
from cubake.audit.coverage import bytes_by_code
from cubake.audit.policy import AuditPolicy, error, warning
from cubake.records.manifest import Finding
from cubake.spec.names import SUBDIRS, conda_stem, version_of


def damage(contents: Contents, expected: AuditPolicy) -> Iterator[Finding]:
    for member, elf in contents.binaries.items():
        if elf.damage:
            cure = (
                "Strip before patchelf, never after"
                if "aligned" in elf.damage
                else "Build or fetch it again"
            )
            yield error("elf-damaged", member, f"{elf.damage}. {cure}")


def platform_tag(contents: Contents, expected: AuditPolicy) -> Iterator[Finding]:
    promise, limits, machines = _promise(contents, expected)
    bundles_cxx = any("libstdc++" in member for member in contents.binaries)
    foreign = {
        m: elf.machine
        for m, elf in contents.binaries.items()
        if elf.machine and elf.machine not in machines
    }
    # Toolkits ship files for other CPUs beside their own, so only a wholly foreign one is wrong.
    if (
        promise
        and foreign
        and len(foreign) == sum(bool(elf.machine) for elf in contents.binaries.values())
    ):
        member, machine = next(iter(foreign.items()))
        yield error(
            "platform-tag",
            member,
            f"it is for {machine}, but is labelled {promise}. Label it for {machine}",
        )
    for member, elf in contents.binaries.items():
        newer = [
            f"{kind}_{version}"
            for kind, version in elf.versions.items()
            if kind in limits and version_of(version) > version_of(limits[kind])
            if kind == "GLIBC" or not bundles_cxx
        ]
        if newer and member not in foreign:
            yield error(
                "platform-tag",
                member,
                f"it needs {' and '.join(newer)}, which is newer than {promise} promises. "
                "Build against an older sysroot, or label it for a newer system",
            )


def metadata(contents: Contents, expected: AuditPolicy) -> Iterator[Finding]:
    differences = (
        _wheel_differences(contents) if contents.kind == "wheel" else _conda_differences(contents)
    )
    for member, what, inside, outside in differences:
        yield error(
            "metadata-mismatch",
            member,
            f"the file's name says {what} {outside}, but inside it is {inside}. Installers may "
            "refuse it, or reinstall it each time: set it in the build, and never rename the file",
        )
    wheels = [
        wheel.name
        for lib in expected.catalog.libraries.library.values()
        for wheel in lib.wheels.values()
    ]
    for name in (canonicalize_name(requirement.name) for requirement in contents.requirements):
        if name.endswith("-cu13") and name not in wheels and name.removesuffix("-cu13") in wheels:
            message = f"it requires {name}, a name that NVIDIA retired. Drop the -cu13"
            yield error(
                "metadata-mismatch", f"{contents.dist_infos[0]}.dist-info/METADATA", message
            )


def size(contents: Contents, expected: AuditPolicy) -> Iterator[Finding]:
    total = contents.path.stat().st_size
    if contents.kind == "wheel" and total > expected.size_limit:
        sizes = bytes_by_code(contents.binaries.values())
        costs = ", ".join(f"{name} {size / 2**20:.1f}" for name, size in sizes.items())
        yield warning(
            "size-limit",
            "",
            f"it is {total / 2**20:.1f} MiB, over the limit of {expected.size_limit / 2**20:.1f}. "
            + (f"Drop an architecture (MiB unzipped: {costs}), or ask" if costs else "Ask")
            + " the index for a higher limit",
        )


def _promise(contents: Contents, expected: AuditPolicy) -> tuple[str, dict[str, str], set[str]]:
    """What it is labelled as, the newest symbol versions that allows, and its CPUs."""
    if contents.kind == "conda":
        subdir = str(contents.index.get("subdir"))
        floor = re.search(r"__glibc >=(\d{1,4}\.\d{1,4})", " ".join(contents.depends))
        machines = {machine for machine, name in SUBDIRS.items() if name == subdir}
        return (
            (floor[0] if floor else subdir) * bool(machines),
            {"GLIBC": floor[1]} if floor else {},
            machines,
        )
    tags = contents.path.stem.rpartition("-")[2].split(".") if contents.kind == "wheel" else []
    promises = {tag: limits for tag in tags if (limits := expected.catalog.manylinux.promise(tag))}
    oldest = min(
        promises, key=lambda tag: version_of(promises[tag]["GLIBC"]), default=".".join(tags)
    )
    machines = {
        elf.machine
        for elf in contents.binaries.values()
        if any(t.endswith(elf.machine) for t in tags)
    }
    return oldest, promises.get(oldest, {}), machines


def _wheel_differences(contents: Contents) -> Iterator[tuple[str, str, str, str]]:
    folder = f"{contents.dist_infos[0]}.dist-info"
    try:
        name, version, _, tags = parse_wheel_filename(contents.path.name)
    except InvalidWheelFilename:
        yield "", "it is", contents.dist_infos[0], f"{contents.path.name}, which is no wheel's name"
        return
    said = {
        f"{folder}/METADATA": (str(contents.metadata["Name"]), str(contents.metadata["Version"]))
    }
    said |= {
        f"{stem}.dist-info": (stem.rpartition("-")[0], stem.rpartition("-")[2])
        for stem in contents.dist_infos
    }
    for member, (inner_name, inner_version) in said.items():
        if canonicalize_name(inner_name) != name:
            yield member, "the name", inner_name, name
            return
        if canonicalize_version(
            inner_version.replace("_", "+", "+" not in inner_version)
        ) != canonicalize_version(version):
            yield member, "the version", inner_version, str(version)
            return
    inner = {
        t
        for text in map(str, contents.wheel.get_all("Tag", []))
        if re.fullmatch(r"[\w.]+(-[\w.]+){2}", text)
        for t in parse_tag(text)
    }
    if inner.isdisjoint(tags):
        yield (
            f"{folder}/WHEEL",
            "the tag",
            ", ".join(sorted(map(str, inner))) or "none",
            min(map(str, tags)),
        )


def _conda_differences(contents: Contents) -> Iterator[tuple[str, str, str, str]]:
    inside = "-".join(str(contents.index.get(key)) for key in ("name", "version", "build"))
    outside = conda_stem(contents.path.name)
    if contents.kind == "conda" and inside != outside:
        yield "info/index.json", "it is", inside, outside
