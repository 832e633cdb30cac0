"""Models a destination's `manifest.json`, which lists every published file, oldest first."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from cubake.dist.read import MANIFEST, parse_manifest
from cubake.errors import InputError, Location
from cubake.publish.storage import Storage
from cubake.records.manifest import Artifact, JobResult, Manifest, Record

Layout = Literal["index", "flat"]

# These become keys and file names, so none may lead out of its folder.
_WORD = r"\w[\w.+!-]*"
_Word = Annotated[str, Field(pattern=f"^{_WORD}$")]


class IndexMetadata(Record):
    """`IndexMetadata` is what the indexes say of a file.

    The manifest keeps it, so that the indexes can be written again without reading the file.
    """

    project: _Word
    requires_python: str | None = None
    metadata_sha256: str | None = None
    toolchain_tag: _Word | None = None
    frameworks: dict[_Word, str] = {}
    """The versions of each framework that a wheel requires."""
    built_for: _Word | None = None
    """The framework release, such as `torch2.10`, that has an index because of this wheel."""
    subdir: _Word | None = None
    repodata: dict[str, Any] | None = None


class Entry(Artifact):
    """An `Entry` is a published artifact, with its path at the destination and index metadata."""

    path: Annotated[str, Field(pattern=f"^({_WORD}/)*{_WORD}$")]
    listing: IndexMetadata

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


class PublishedJob(JobResult):
    """A `PublishedJob` is one published build of a job. Later builds repeat the job's id."""

    artifacts: tuple[Entry, ...] = ()


class PublishedManifest(Manifest):
    """A `PublishedManifest` lists every build that a destination holds, and names its layout."""

    jobs: tuple[PublishedJob, ...] = ()
    layout: Layout

    @property
    def entries(self) -> dict[str, Entry]:
        return {entry.path: entry for release in self.jobs for entry in release.artifacts}

    def adding(self, releases: Iterable[PublishedJob]) -> "PublishedManifest":
        """Return a copy that also lists the new files of `releases`."""
        jobs, listed = list(self.jobs), set(self.entries)
        positions = {(job.id, job.digest): position for position, job in enumerate(jobs)}
        for release in releases:
            if not (new := [entry for entry in release.artifacts if entry.path not in listed]):
                continue
            listed |= {entry.path for entry in new}
            position = positions.setdefault((release.id, release.digest), len(jobs))
            if position == len(jobs):
                jobs.append(release.model_copy(update={"artifacts": ()}))
            artifacts = (*jobs[position].artifacts, *new)
            jobs[position] = jobs[position].model_copy(update={"artifacts": artifacts})
        return self.model_copy(update={"jobs": tuple(jobs)})

    def encode(self) -> bytes:
        return self.model_dump_json(indent=1, exclude_none=True).encode() + b"\n"


def path_in(layout: Layout, name: str, subdir: str | None) -> str:
    """Return a file's path at the destination. The `index` layout uses the same path as `dist/`."""
    if layout == "flat":
        return name
    return f"conda/{subdir}/{name}" if subdir else f"wheelhouse/{name}"


def read_published_manifest(storage: Storage) -> tuple[PublishedManifest, str] | None:
    """Return the manifest and the version that a conditional write must name, or else None."""
    if (stored := storage.read(MANIFEST)) is None:
        return None
    where = Location(f"{storage.address}/{MANIFEST}")
    manifest = parse_manifest(stored.content, where)
    try:
        return PublishedManifest.model_validate(manifest.model_dump()), stored.version
    except ValidationError:
        hint = "a destination needs a folder of its own, apart from any build's output"
        raise InputError("was not written by `cubake publish`", hint, where) from None
