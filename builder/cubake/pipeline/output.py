"""The output folder. A file appears in it only whole, and the manifest always matches it."""

import fcntl
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cubake import files
from cubake.errors import CubakeError, InputError, Location
from cubake.formats import oci
from cubake.pipeline.listing import Listing
from cubake.plan import images
from cubake.plan.job import Job
from cubake.plan.records import JobResult, Manifest
from cubake.store.built import MANIFEST, read_manifest

_INDEXED = ".indexed"


class Output:
    def __init__(self, folder: Path, index_channel: Callable[[Path], None]) -> None:
        self._index_channel = index_channel
        self.folder = folder
        self._manifest = folder / MANIFEST
        try:
            if not any(folder.glob("*")):
                files.write_text(folder / ".gitignore", "*\n")  # so it never counts as source
            (folder / "logs").mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot be written: {error.strerror}", "choose another with -o", Location(folder)
            ) from None
        self._known: tuple[bytes, Listing] | None = None
        self._listing()

    @staticmethod
    def log_name(job: Job) -> str:
        return f"logs/{job.slug}.log"

    def read(self) -> Manifest:
        return read_manifest(self._manifest)

    def has(self, job: Job) -> bool:
        with self._exclusive():
            entry = self._listing().jobs.get(job.id)
        return bool(entry and entry.artifacts)

    def _listing(self) -> Listing:
        """Parsed again only if another run has changed it, which times and sizes can hide."""
        content = self._manifest.read_bytes() if self._manifest.exists() else b""
        if not self._known or self._known[0] != content:
            self._known = content, Listing(self.read().jobs)
        return self._known[1]

    def deliver(self, job: Job, result: JobResult, made: Mapping[str, Path]) -> None:
        self.add(result, made, job.covers, any_python=job.abi != "cpython")

    def add(
        self,
        result: JobResult,
        made: Mapping[str, Path],
        covers: Collection[str] = (),
        *,
        any_python: bool = False,
    ) -> None:
        """Replace the job's old entry and files. `made` holds its files by path."""
        with self._exclusive():
            listing = self._listing()
            ours = {artifact.path: artifact.sha256 for artifact in result.artifacts}
            replaced = {result.id, *(covers if ours else ())}
            for path, ours_hash in ours.items():
                for other, sha256 in listing.owners[path].items():
                    if other in replaced or sha256 == ours_hash:
                        continue
                    if not any_python or _family(other) != _family(result.id):
                        raise CubakeError(
                            f"{other} has already made a different {path}",
                            "tell them apart by name or local version; or, if one wheel "
                            'serves every Python, set wheel.abi = "abi3" or "none"',
                        )
                    replaced.add(other)  # the same wheel, built on another Python
            for path, file in image_parts(made).items():
                if not ((blob := self.folder / path).exists() and files.sha256(blob) == blob.name):
                    files.copy(file, blob)
            for path, file in made.items():
                target = self.folder / path
                if not (target.exists() and files.sha256(target) == ours[path]):
                    self._unindex(path)
                    files.copy(file, target)
            self._known = None  # until what is on disk agrees with it again
            dropped = {path for id in replaced for path in listing.drop(id)}
            listing.add(result)
            files.write_text(self._manifest, text := listing.manifest())
            self._known = text.encode(), listing
            files.write_text(self.folder / "SHA256SUMS", listing.sums())
            for path in (path for path in dropped if not listing.owners[path]):
                if (self.folder / path).resolve().is_relative_to(self.folder.resolve()):
                    self._unindex(path)
                    (self.folder / path).unlink(missing_ok=True)
            if (self.folder / images.LAYOUT).exists():
                self._index_images([listing.jobs[id] for id in sorted(listing.jobs)])
            channel = self.folder / "conda"
            if channel.exists() and not (channel / _INDEXED).exists():
                self._index_channel(channel)
                (channel / _INDEXED).touch()

    def _index_images(self, jobs: Collection[JobResult]) -> None:
        found = {
            tag: self.folder / artifact.path
            for job in jobs
            for artifact in job.artifacts
            for tag in artifact.tags
            if (self.folder / artifact.path).exists()
        }
        layout = self.folder / images.LAYOUT
        oci.write_index(layout, [(tag, oci.describe(blob)) for tag, blob in sorted(found.items())])
        listed = (self.folder / path for path in _paths(jobs) if path.startswith(images.BLOBS))
        used = {part for blob in listed if blob.exists() for part in (blob, *oci.parts(blob))}
        for blob in set((self.folder / images.BLOBS).glob("*")) - used:
            blob.unlink()

    def _unindex(self, path: str) -> None:
        """Note on disk that the channel's index is stale, so that a killed run's is mended."""
        if path.startswith("conda/"):
            (self.folder / "conda" / _INDEXED).unlink(missing_ok=True)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Against other runs too, whichever cache they use."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def image_parts(made: Mapping[str, Path]) -> dict[str, Path]:
    """By path, the blobs that the images' manifests among `made` stand for."""
    manifests = (file for path, file in made.items() if path.startswith(images.BLOBS))
    return {f"{images.BLOBS}/{part.name}": part for file in manifests for part in oci.parts(file)}


def _family(id: str) -> str:
    """A job's id without its Python and its framework's release."""
    return re.sub(r"-py3\.\d+(?=-)|(?<=-)([a-z]+)\d+\.\d+(?=-py3)", r"\1", id)


def _paths(results: Iterable[JobResult]) -> set[str]:
    return {artifact.path for result in results for artifact in result.artifacts}
