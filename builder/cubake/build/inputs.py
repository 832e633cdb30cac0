"""Everything that goes into one job, as a value that can be hashed and sent to another machine."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cubake import files
from cubake.envs.job_locks import JobLocks
from cubake.image.base import BaseImage
from cubake.plan.artifacts import python_of
from cubake.plan.job import Job
from cubake.records.manifest import Artifact
from cubake.records.provenance import LocalFolder
from cubake.sources.repository import Repository
from cubake.sources.tree import Role, SourceTree, TreeStore
from cubake.spec.downloads import FetchedDownload
from cubake.spec.names import conda_stem
from cubake.spec.placeholders import used_in
from cubake.spec.project import Project
from cubake.spec.templates import templates


@dataclass(frozen=True)
class SourceDetails:
    """What was learned about a job's source while it was fetched."""

    project: Project
    unpatched_hash: str
    own_version: str | None = None
    """The version that the source itself states, which the job's may replace."""
    repository: Repository | None = None
    """What the build sees of git, if its scripts ask."""
    uncommitted: tuple[str, ...] = ()
    """The input files that differ from their git checkout's commit."""
    missing_submodules: tuple[str, ...] = ()
    """The submodules that are not initialised, and that the build was not seen to need."""
    local_source: LocalFolder | None = None
    """How `verify` recognises a source that has no address."""
    local_recipe_folder: LocalFolder | None = None
    """How `verify` recognises the recipe's folder, if the build uses it."""
    extra_hashes: Mapping[str, str] = field(default_factory=dict)
    """By folder, the hash of each `[[source.extra]]`."""
    patches: tuple[str, ...] = ()
    """The content of the patches, in base64."""


@dataclass(frozen=True)
class Dependency:
    """A job that another one needs, with the artifacts that it made."""

    inputs: "JobInputs"
    digest: str
    artifacts: tuple[Artifact, ...] = ()
    """Empty where nothing is built, as in `cubake lock`."""

    @property
    def files_hash(self) -> str:
        """The name under which a `TreeStore` finds the folder of the artifacts."""
        return artifacts_hash(self.artifacts)


@dataclass(frozen=True)
class JobInputs:
    """A job with its sources, its locked environments and the artifacts of its dependencies.

    `InputResolver` makes one from a planned job, and `inputs_from_provenance` from an artifact's
    record. A worker needs nothing else to build it. It names files by hash, so the worker reads
    neither the recipe's folder nor a lock file.
    """

    job: Job
    sources: tuple[SourceTree, ...]
    details: SourceDetails
    locks: JobLocks
    dependencies: tuple[Dependency, ...]
    epoch: int
    sandbox: bool
    tool_hashes: Mapping[str, str | None]
    """The hashes of cubake's code, its data, and an installed toolkit or framework."""
    base_image: BaseImage | None = None
    downloads: tuple[FetchedDownload, ...] = ()
    """The commits and files that the build is served when it asks for them."""
    provenance: str = ""
    """The record that a rebuild embeds as it is, in place of a new one."""

    def tree(self, role: Role) -> SourceTree | None:
        return next((tree for tree in self.sources if tree.role == role), None)

    @property
    def source(self) -> SourceTree:
        """The project's own files, patched."""
        return next(tree for tree in self.sources if tree.role == "source")

    def project_folder(self, trees: TreeStore) -> Path:
        """Return the project's own folder within the cached source."""
        return trees.path(self.source.content_hash) / (self.job.settings.source.subdir or ".")

    @property
    def all_dependencies(self) -> list[Dependency]:
        """The dependencies with their own, each after those that it needs."""
        return list({each.inputs.job.id: each for each in _depth_first(self)}.values())

    @property
    def uncommitted(self) -> tuple[str, ...]:
        """The uncommitted files of this job and of its dependencies."""
        everyone = [self, *(dependency.inputs for dependency in self.all_dependencies)]
        return tuple(sorted({name for each in everyone for name in each.details.uncommitted}))

    @property
    def digest(self) -> str:
        """The key of the job's result in the cache."""
        return files.digest(self.digest_fields())

    def digest_fields(self) -> dict[str, Any]:
        """Return all that the digest covers, under names that can tell a user what changed."""
        job, git = self.job, self.details.repository
        hashes = {tree.role: tree.content_hash for tree in self.sources}
        # A test stage may use the recipe's folder too, but a test is no input of the build.
        uses_recipe = any("dir.recipe" in used_in(text) for _, text in templates(job.settings))
        return {
            **self.tool_hashes,
            "job": {"id": job.id, "kernels": job.expects_kernels, **job.digest_fields()},
            "source": self.details.unpatched_hash,
            "git": git and git.state_hash,
            "patches": dict(self.source.patches),
            "recipe-folder": hashes.get("recipe") if uses_recipe else None,
            "base": self.base_image and self.base_image.digest,
            "image-context": hashes.get("image-context"),
            "containerfile": hashes.get("containerfile"),
            "extra-sources": self.details.extra_hashes,
            "downloads": {
                " ".join(pin.key).strip(): pin.commit or pin.sha256
                for pin in (download.pin for download in self.downloads)
            },
            "locks": self.locks.digests(),
            "needs": {each.inputs.job.id: each.digest for each in self.dependencies},
            "epoch": self.epoch,
            "sandbox": self.sandbox,
        }

    def dependency_files(self, kind: str, trees: TreeStore) -> list[Path]:
        """Return the dependencies' artifacts of one kind, with each conda package in one format."""
        found = {}
        for dependency in self.all_dependencies:
            theirs = dependency.inputs.job
            other_pythons = set(theirs.pythons) - {None, self.job.cell.python or theirs.cell.python}
            for artifact in dependency.artifacts:
                if artifact.kind == kind and python_of(artifact.path) not in other_pythons:
                    folder = trees.path(dependency.files_hash)
                    found[conda_stem(artifact.path)] = folder / artifact.path
        return list(found.values())


def artifacts_hash(artifacts: tuple[Artifact, ...]) -> str:
    return files.digest([(artifact.path, artifact.sha256) for artifact in artifacts])


def _depth_first(inputs: JobInputs) -> Iterator[Dependency]:
    for dependency in inputs.dependencies:
        yield from _depth_first(dependency.inputs)
        yield dependency
