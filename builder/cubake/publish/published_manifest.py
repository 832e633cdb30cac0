"""A destination's `manifest.json`: all that was ever published there, oldest first."""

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
    """What the indexes say of a file, so that they can be written again without it."""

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
    path: Annotated[str, Field(pattern=f"^({_WORD}/)*{_WORD}$")]
    listing: IndexMetadata

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


class PublishedJob(JobResult):
    """One build of a job. Its id comes again with each later build."""

    artifacts: tuple[Entry, ...] = ()


class PublishedManifest(Manifest):
    jobs: tuple[PublishedJob, ...] = ()
    layout: Layout

    @property
    def entries(self) -> dict[str, Entry]:
        return {entry.path: entry for release in self.jobs for entry in release.artifacts}

    def adding(self, releases: Iterable[PublishedJob]) -> "PublishedManifest":
        jobs, listed = list(self.jobs), set(self.entries)
        places = {(job.id, job.digest): place for place, job in enumerate(jobs)}
        for release in releases:
            if not (new := [entry for entry in release.artifacts if entry.path not in listed]):
                continue
            listed |= {entry.path for entry in new}
            place = places.setdefault((release.id, release.digest), len(jobs))
            if place == len(jobs):
                jobs.append(release.model_copy(update={"artifacts": ()}))
            artifacts = (*jobs[place].artifacts, *new)
            jobs[place] = jobs[place].model_copy(update={"artifacts": artifacts})
        return self.model_copy(update={"jobs": tuple(jobs)})

    def encode(self) -> bytes:
        return self.model_dump_json(indent=1, exclude_none=True).encode() + b"\n"


def path_in(layout: Layout, name: str, subdir: str | None) -> str:
    """The `index` layout keeps a file where `dist/` does."""
    if layout == "flat":
        return name
    return f"conda/{subdir}/{name}" if subdir else f"wheelhouse/{name}"


def read_published_manifest(storage: Storage) -> tuple[PublishedManifest, str] | None:
    """With the version that a conditional write must name."""
    if (stored := storage.read(MANIFEST)) is None:
        return None
    where = Location(f"{storage.address}/{MANIFEST}")
    manifest = parse_manifest(stored.content, where)
    try:
        return PublishedManifest.model_validate(manifest.model_dump()), stored.version
    except ValidationError:
        hint = "a destination needs a folder of its own, apart from any build's output"
        raise InputError("was not written by `cubake publish`", hint, where) from None
