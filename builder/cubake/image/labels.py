"""Adds the standard OCI labels and a bill of materials to a built image."""

import datetime
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from cubake.formats import cyclonedx, oci
from cubake.image.base import BaseImage
from cubake.plan.job import Job
from cubake.redaction import strip_credentials
from cubake.spec.names import split_conda_name

SBOM = f"usr/share/cubake/{cyclonedx.FILE}"

_DPKG = PurePosixPath("var/lib/dpkg/status")
_OS_RELEASE = (PurePosixPath("etc/os-release"), PurePosixPath("usr/lib/os-release"))


def with_labels_and_sbom(manifest: Path, job: Job, base: BaseImage | None, epoch: int) -> Path:
    """Return the manifest of the same image with the labels and the bill of materials added."""
    package, name = job.settings.package, job.name or job.recipe.name
    metadata = {
        "title": name,
        "version": job.version,
        "created": datetime.datetime.fromtimestamp(epoch, datetime.UTC).strftime("%FT%TZ"),
        "description": package.summary,
        "url": package.homepage and strip_credentials(package.homepage),
        "licenses": package.license,
        "base.name": base and base.name,
        "base.digest": base and base.digest,
    }
    labels = {f"org.opencontainers.image.{key}": value for key, value in metadata.items() if value}
    components = list(installed_packages(manifest))
    if base:
        components.insert(
            0, cyclonedx.component(base.name, base.digest, "base") | {"type": "container"}
        )
    subject = {"type": "container", "name": name, "version": job.version or "0"}
    return oci.amend(
        manifest, SBOM, cyclonedx.render(subject, components, epoch).encode(), labels, epoch
    )


def installed_packages(manifest: Path) -> Iterator[cyclonedx.Component]:
    """List the image's dpkg, pip and conda packages, from the records that those tools leave."""
    found: dict[PurePosixPath, list[tuple[str, str, str]]] = {}
    vendor = "debian"
    for member, archive in oci.members(manifest):
        path = PurePosixPath(member.name.lstrip("/"))
        if path.name.startswith(".wh.") and path.name != ".wh..wh..opq":
            gone = path.with_name(path.name.removeprefix(".wh."))
            found = {at: packages for at, packages in found.items() if not at.is_relative_to(gone)}
        elif path.name == "METADATA" and path.parent.suffix == ".dist-info":
            name, _, version = path.parent.stem.partition("-")
            found[path] = [("pypi", name.lower().replace("_", "-"), version)]
        elif path.parent.name == "conda-meta" and re.fullmatch(r".+-.+-.+\.json", path.name):
            found[path] = [("conda", *split_conda_name(path.stem)[:2])]
        elif path == _DPKG and member.isfile() and (status := archive.extractfile(member)):
            found[path] = list(_debian(status.read().decode(errors="replace")))
        elif path in _OS_RELEASE and member.isfile() and (release := archive.extractfile(member)):
            named = re.search(rb'^ID="?([\w.-]+)', release.read(), re.M)
            vendor = named[1].decode() if named else vendor
    for kind, name, version in sorted({each for packages in found.values() for each in packages}):
        namespace = f"{vendor}/" if kind == "deb" else ""  # scanners choose the advisories by it
        purl = f"pkg:{kind}/{namespace}{quote(name)}@{quote(version)}"
        yield cyclonedx.component(name, version, "installed") | {"purl": purl}


def _debian(status: str) -> Iterator[tuple[str, str, str]]:
    for block in status.split("\n\n"):
        fields = dict(re.findall(r"^(Package|Version|Status): (.*)$", block, re.M))
        if len(fields) == 3 and fields["Status"].endswith(" installed"):
            yield "deb", fields["Package"], fields["Version"]
