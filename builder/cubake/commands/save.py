"""Implements `cubake save`: writes a job's image into an archive that `docker load` reads."""

import json
import re
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from cubake import files
from cubake.dist.read import DistFile
from cubake.errors import CubakeError, InputError, Location
from cubake.formats import oci
from cubake.network.skopeo import Skopeo

_PARTIAL = ".partial"
_MEMBER = re.compile(r"(blobs(/sha256)?|(blobs/sha256/)?[0-9a-f]{64}(\.tar|\.json|/.+)?)")
_INDEXES = ("manifest.json", "repositories", "index.json", "oci-layout")


def save_local(image: DistFile, name: str, file: Path, skopeo: Skopeo) -> bool:
    """Save a built image in `file`, where Docker calls it `name`.

    Return False if the file already holds the image.
    """
    if _holds(file, oci.parts(image.file)[0].name, name):
        return False
    image.verify()
    with tempfile.TemporaryDirectory(dir=skopeo.cache.subfolder("tmp")) as scratch:
        _write(oci.make_layout(image.file, Path(scratch)), name, file, skopeo)
    return True


def save_remote(name: str, file: Path, skopeo: Skopeo) -> bool:
    """Save the registry's image `name` in `file`. Return False if the file already holds it."""
    if (manifest := skopeo.manifest(name)) is None:
        hint = "publish it first; if its tag holds another day's date, give --date"
        raise CubakeError(f"the registry has no {name}", hint)
    config = json.loads(manifest).get("config")
    if config and _holds(file, oci.hash_of(config), name):
        return False
    _write(f"docker://{name}", name, file, skopeo)
    return True


def _holds(file: Path, config: str, name: str) -> bool:
    """Tell whether the archive holds the image.

    An image is identified by its configuration's hash, which covers its layers.
    """
    try:
        with tarfile.open(file, "r:") as archive:
            archive.getmembers()  # this fails if the archive is truncated
            (entry,) = json.load(archive.extractfile("manifest.json"))  # type: ignore[arg-type]
        tagged = any(tag.endswith(name) for tag in entry["RepoTags"])
        return tagged and Path(entry["Config"]).stem == config
    except (OSError, tarfile.TarError, KeyError, ValueError, TypeError):
        return False


def _is_image_archive(file: Path) -> bool:
    """Tell whether `file` holds an image's files and no others. A truncated archive counts too."""
    names = []
    with suppress(tarfile.TarError), tarfile.open(file, "r:") as archive:
        for member in archive:
            names.append(member.name)
    blobs = [name for name in names if name not in _INDEXES]
    return bool(blobs) and all(map(_MEMBER.fullmatch, blobs))


def _write(source: str, name: str, file: Path, skopeo: Skopeo) -> None:
    if (file.exists() and not file.is_file()) or ":" in str(file):
        raise InputError("cannot be an archive", "name a file, with no colon", Location(file))
    if file.exists() and file.stat().st_size and not _is_image_archive(file):
        hint = "move it away, or name another file"
        raise InputError("is not an image archive, and would be lost", hint, Location(file))
    file.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that the next run removes the gigabytes that a killed run left.
    partial = file.with_name(f".{file.name}{_PARTIAL}")
    with skopeo.cache.exclusive(file.resolve()):
        files.remove(partial)
        try:
            skopeo.copy(source, f"docker-archive:{partial}:{name}")
            partial.replace(file)
        finally:
            files.remove(partial)
