"""Names the files that make up an output folder's conda channel and image layout."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cubake.formats import oci
from cubake.plan import images
from cubake.records.manifest import Artifact

CHANNEL = "conda"
INDEXED = f"{CHANNEL}/.indexed"
"""This file is missing while the channel's index is stale, so the next run fixes a killed one's."""
IMAGE_INDEX = (f"{images.LAYOUT}/index.json", f"{images.LAYOUT}/oci-layout")


def channel_index(folder: Path) -> list[str]:
    """The files that indexing the channel writes. It covers each subdir, whoever filled it."""
    subdirs = {"noarch", *(subdir.name for subdir in (folder / CHANNEL).glob("*/"))}
    names = ("repodata.json", "repodata.json.zst")
    return [f"{CHANNEL}/{subdir}/{name}" for subdir in sorted(subdirs) for name in names]


def with_image_parts(folder: Path, artifacts: Iterable[Artifact]) -> dict[str, str]:
    """The hash of each artifact by its path, with those of the images' layers."""
    hashes = {}
    for artifact in artifacts:
        hashes[artifact.path] = artifact.sha256
        if artifact.kind == "image":
            with suppress(OSError, ValueError, KeyError):  # its manifest is gone or corrupt
                parts = oci.parts(folder / artifact.path)
                hashes |= {f"{images.BLOBS}/{part.name}": part.name for part in parts}
    return hashes
