"""Reads the crates that a project's `Cargo.lock` files pin, and finds them in their registries."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel

from cubake import files
from cubake.errors import CubakeError, InputError
from cubake.sources.build_scripts import is_built
from cubake.sources.downloads import Downloader
from cubake.spec.document import read_toml
from cubake.spec.downloads import CRATE, Download, is_commit
from cubake.spec.model import validate


class _Package(BaseModel):
    """A `[[package]]` table of `Cargo.lock`. One with no source is a part of the project."""

    name: str
    version: str
    source: str = ""
    checksum: str = ""


class _CargoLock(BaseModel):
    """The part of `Cargo.lock` that cubake reads."""

    package: list[_Package] = []


@dataclass(frozen=True)
class Crate:
    """A dependency in `Cargo.lock`: cargo's name for its source, and what to download."""

    name: str
    version: str
    source: str
    """`registry+URL`, `sparse+URL` or `git+URL`, without the commit."""
    pin: Download


def read_crates(source: Path, project: Path) -> list[Crate]:
    """Return the crates of the lock files in `project`, and of a workspace above it in `source`."""
    locks = [f for f in sorted(project.rglob("Cargo.lock")) if is_built(f.relative_to(project))]
    locks += [p / "Cargo.lock" for p in project.parents if p.is_relative_to(source)]
    locks = [lock for lock in locks if not _is_vendored(lock.parent, source)]
    crates = []
    for document in map(read_toml, filter(Path.is_file, locks)):
        for package in validate(_CargoLock, document.data, document).package:
            if not package.source:
                continue
            origin, _, commit = package.source.partition("#")
            if not re.fullmatch(r"\w[\w.+-]*", f"{package.name}-{package.version}"):
                raise InputError(f"Cargo.lock names {package.name!r}, which is no crate")
            if origin.startswith("git+") and is_commit(commit):
                address = urlsplit(origin[4:])._replace(query="").geturl()
                pin = Download(address=address, ref=commit, commit=commit)
            elif re.fullmatch("[0-9a-f]{64}", package.checksum):
                address = f"{CRATE}{package.name}/{package.version}"
                pin = Download(address=address, sha256=package.checksum)
            else:
                message = f"Cargo.lock has no checksum or commit for {package.name}"
                raise InputError(message, "write it again with `cargo generate-lockfile`")
            crates.append(Crate(package.name, package.version, origin, pin))
    return list(dict.fromkeys(crates))


def _is_vendored(folder: Path, source: Path) -> bool:
    """Tell whether `cargo vendor` made `folder`, or has put its dependencies into the source."""
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(source)]
    configs = [config for each in folders for config in each.glob(".cargo/config*")]
    return (folder / ".cargo-checksum.json").exists() or any(
        re.search(r"(?m)^\s*directory\s*=", files.read_text(config)) for config in configs
    )


def download_template(source: str, downloader: Downloader) -> str:
    """Ask a registry where it keeps its crates."""
    kind, _, address = source.partition("+")
    try:
        text = downloader.read(address, "config.json", is_git=kind == "registry")
        return str(json.loads(text)["dl"])
    except (ValueError, KeyError, TypeError):
        raise CubakeError(f"{address} has no config.json of a cargo registry") from None


def crate_address(crate: Crate, template: str) -> str:
    """Fill in a registry's `dl` template, by cargo's rules."""
    name = crate.name
    short = {1: "1", 2: "2", 3: f"3/{name[0]}"}
    prefix = short.get(len(name), f"{name[:2]}/{name[2:4]}")
    markers = {
        "{crate}": name,
        "{version}": crate.version,
        "{prefix}": prefix,
        "{lowerprefix}": prefix.lower(),
        "{sha256-checksum}": crate.pin.sha256 or "",
    }
    if not any(marker in template for marker in markers):
        template += "/{crate}/{version}/download"
    for marker, value in markers.items():
        template = template.replace(marker, value)
    return template
