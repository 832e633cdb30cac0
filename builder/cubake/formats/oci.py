"""Reads and writes OCI image layouts: a folder of blobs named by their hashes, and an index."""

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cubake import files

BLOBS = "blobs/sha256"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

_NAME = "org.opencontainers.image.ref.name"

Descriptor = dict[str, Any]


def read(blob: Path) -> Any:
    return json.loads(blob.read_bytes())


def only_manifest(layout: Path) -> Path:
    """Return the manifest of a layout that was written with exactly one image."""
    return layout / BLOBS / hash_of(read(layout / "index.json")["manifests"][0])


def hash_of(descriptor: Descriptor) -> str:
    """Return a blob's file name. A digest that holds a path cannot lead out of the layout."""
    return Path(descriptor["digest"].removeprefix("sha256:")).name


def parts(manifest: Path) -> list[Path]:
    """Return the image's configuration and then its layers, which are next to its manifest."""
    content = read(manifest)
    return [manifest.with_name(hash_of(part)) for part in (content["config"], *content["layers"])]


def is_complete(manifest: Path) -> bool:
    """Tell whether the image is complete: each of its blobs exists and matches its hash."""
    return all(blob.is_file() and files.sha256(blob) == blob.name for blob in parts(manifest))


def describe(blob: Path, media_type: str = MANIFEST) -> Descriptor:
    return {"mediaType": media_type, "digest": f"sha256:{blob.name}", "size": blob.stat().st_size}


def write_blob(layout: Path, content: bytes | Mapping[str, Any]) -> Path:
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    blob = layout / BLOBS / hashlib.sha256(data).hexdigest()
    with files.atomic(blob) as partial:
        partial.write_bytes(data)
    return blob


def write_index(layout: Path, named: Iterable[tuple[str, Descriptor]]) -> None:
    entries = [descriptor | {"annotations": {_NAME: name}} for name, descriptor in named]
    index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}
    files.write_text(layout / "oci-layout", '{"imageLayoutVersion": "1.0.0"}\n')
    files.write_text(layout / "index.json", json.dumps(index, indent=2) + "\n")


def make_layout(manifest: Path, folder: Path) -> str:
    """Make a layout in `folder` of just this image, and return its name for skopeo and buildah."""
    (folder / "blobs").mkdir(parents=True)
    (folder / BLOBS).symlink_to(manifest.parent.resolve())
    write_index(folder, [("image", describe(manifest))])
    return f"oci:{folder}:image"


def members(manifest: Path) -> Iterator[tuple[tarfile.TarInfo, tarfile.TarFile]]:
    """Yield the entries of each layer, from the bottom layer up."""
    for layer in parts(manifest)[1:]:
        with tarfile.open(layer, "r|*") as archive:
            yield from ((member, archive) for member in archive)


def amend(manifest: Path, name: str, content: bytes, labels: Mapping[str, str], epoch: int) -> Path:
    """Add `labels` and a layer with one file to an image, and return the new manifest."""
    layout, image, config = manifest.parents[2], read(manifest), read(parts(manifest)[0])
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size, member.mtime = len(content), epoch
        archive.addfile(member, io.BytesIO(content))
    # Level 0 stores without compressing, so that the bytes do not depend on the local zlib.
    layer = write_blob(layout, gzip.compress(packed.getvalue(), 0, mtime=0))
    unpacked = f"sha256:{hashlib.sha256(packed.getvalue()).hexdigest()}"
    config["rootfs"]["diff_ids"] = [*(config["rootfs"].get("diff_ids") or ()), unpacked]
    step = {"created": config["created"], "created_by": f"cubake: add /{name}"}
    config["history"] = [*(config.get("history") or ()), step]
    settings = config.setdefault("config", {})
    settings["Labels"] = (settings.get("Labels") or {}) | dict(labels)
    image["config"] = describe(write_blob(layout, config), image["config"]["mediaType"])
    image["layers"].append(describe(layer, "application/vnd.oci.image.layer.v1.tar+gzip"))
    image["annotations"] = dict(labels)
    return write_blob(layout, image)
