"""Everything that goes into a job, gathered before any of it is built."""

from dataclasses import dataclass, replace
from typing import Any, Self

from cubake import __version__, files
from cubake.envs.locks import JobPins
from cubake.errors import InputError
from cubake.journal import Journal
from cubake.pipeline.context import Context
from cubake.plan import images
from cubake.plan.identity import identify
from cubake.plan.inference import frameworks_used
from cubake.plan.job import Job
from cubake.sandbox.patches import patched
from cubake.spec.lock import Asked
from cubake.spec.placeholders import used_in
from cubake.spec.project import Project, read_project
from cubake.spec.templates import stage_templates, templates
from cubake.store import sources
from cubake.store.bases import Base, find_base
from cubake.store.sources import Snapshot


@dataclass(frozen=True)
class Inputs:
    job: Job
    source: Snapshot
    unpatched: str
    """The digest by which a local source is recognised."""
    unpatched_content: str
    patches: dict[str, str]
    """Their hashes. Their order is in the recipe."""
    recipe_files: Snapshot | None
    """The recipe's folder, if a command uses it."""
    project: Project
    inherited: tuple[str, ...]
    """What the wheels of the jobs that it needs require."""
    pins: JobPins
    needs: tuple["Inputs", ...]
    uncommitted: tuple[str, ...] = ()
    """The files of the job's inputs that differ from their git checkout's commit."""
    base: Base | None = None
    image_context: Snapshot | None = None

    def parts(self, context: Context, journal: Journal) -> dict[str, Any]:
        """All that the digest covers, by names that can tell a user what changed."""
        job = self.job
        uses_recipe = any("dir.recipe" in used_in(text) for _, text in templates(job.settings))
        return {
            "cubake": __version__,
            "job": {"id": job.id, "kernels": job.expects_kernels, **job.identity()},
            "source": self.unpatched_content,
            "patches": self.patches,
            "recipe-folder": self.recipe_files.digest
            if self.recipe_files and uses_recipe
            else None,
            "base": self.base and self.base.digest,
            "image-context": self.image_context and self.image_context.digest,
            "containerfile": self.image_context
            and files.sha256(job.recipe.folder / (job.settings.image.containerfile or "")),
            "locks": self.pins.digests(),
            "needs": {need.id: context.results[need.id].digest for need in job.needs},
            "--toolkit": job.toolkit and job.toolkit.digest,
            "--framework-from": job.installed_framework and job.installed_framework.digest,
            "epoch": context.epoch,
            "sandbox": context.ground(journal).isolated,
        }

    def digest(self, context: Context, journal: Journal) -> str:
        return files.digest(self.parts(context, journal))

    def having_learned(self, context: Context, journal: Journal, **requirements: list[str]) -> Self:
        """Lock requirements that the project gave only when it ran: `build` or `run` ones."""
        lock, name = context.locks.file_of(self.job), self.job.cell.name
        update = {kind: tuple(sorted(texts)) for kind, texts in requirements.items()}
        lock.record(name, (lock.asked(name) or Asked()).model_copy(update=update))
        return replace(
            self, pins=context.locks.of_job(self.job, self.project, self.inherited, journal)
        )


def gather(job: Job, context: Context, journal: Journal, *, announce: bool = True) -> Inputs:
    skip = [context.options.output.resolve(), context.cache.root]
    if announce:
        journal.stage("source")
    source = context.once(
        (job.recipe.document.origin, job.settings.source),
        lambda: sources.fetch_source(job, context.cache, skip, journal),
    )
    archive = job.recipe.folder / (job.settings.source.path or ".")
    unpatched = files.sha256(archive) if archive.is_file() else source.digest
    content, patch_names = source.digest, map(job.fill, job.settings.source.patches)
    patches = {name: files.sha256(job.recipe.folder / name) for name in patch_names}
    if patches:
        source = patched(job, source, context.ground(journal), context.cache, journal)
    project = _project(job, source, context)
    if (
        images.compiles(job)
        and not job.cell.framework
        and (used := frameworks_used(project, job.catalog))
    ):
        journal.warn(
            f"{job.recipe.name} is built with {used[0]}, but its jobs name no framework, so "
            "nothing matches its CUDA or pins it in the wheel. Set matrix.framework"
        )
    job = identify(job, project.name, project.version, source.folder)
    recipe_files = None
    for key, template in (*templates(job.settings), *stage_templates(job.settings)):
        names = used_in(template)
        if "dir.recipe" in names:
            recipe_files = recipe_files or sources.recipe_files(job, context.cache, skip)
        if "version" in names and not job.version and key[0] == "build":
            message = "uses {version}, which this project tells only once it is built"
            raise InputError(message, "set package.version", job.recipe.document.locate(*key))
    if announce:
        journal.stage("lock")
    inherited: list[str] = []
    needs = tuple(gather(need, context, journal, announce=False) for need in job.needs)
    for need in (need for need in needs if "wheel" in need.job.outputs):
        inherited += [*need.inherited, *context.locks.run_requirements(need.job, need.project)]
    pins = context.locks.of_job(job, project, inherited, journal)
    return Inputs(
        job,
        source,
        unpatched,
        content,
        patches,
        recipe_files,
        project,
        tuple(inherited),
        pins,
        needs,
    )


def named_base(job: Job) -> str:
    """The base that is neither another job's image nor empty."""
    name = images.base_of(job) if "image" in job.outputs else ""
    return "" if name == "scratch" or images.needed_base(job) else name


def _base(job: Job, context: Context, journal: Journal) -> Base | None:
    if not (name := named_base(job)):
        return None
    pinned, folder = context.locks.of_recipe(job.recipe).image(name), job.recipe.folder
    return context.once(
        ("base", folder, name), lambda: find_base(name, folder, pinned, context.skopeo(journal))
    )


def with_image_inputs(inputs: Inputs, context: Context, journal: Journal) -> Inputs:
    """Apart from `gather`, since only a build needs the registry to answer."""
    job, image, found = inputs.job, inputs.job.settings.image, None
    if "image" in job.outputs and image.containerfile:
        skip = {context.options.output.resolve(), context.cache.root, *sources.own_files(job)}
        folder = (job.recipe.folder / image.context).resolve()
        found = sources.local(folder, (), context.cache, skip)
    return replace(inputs, base=_base(job, context, journal), image_context=found)


def _project(job: Job, source: Snapshot, context: Context) -> Project:
    """The project, which must be of the kind that the plan took it for."""
    if job.settings.conda.recipe:
        return Project(is_python=False)
    project = context.once(source, lambda: read_project(source.folder))
    if not images.compiles(job):
        return project
    where = job.recipe.document.locate("source")
    if job.cell.python and not project.is_python:
        hint = 'for a CMake project, set outputs = ["conda"] and leave Python out of the matrix'
        raise InputError("has no pyproject.toml or setup.py", hint, where)
    if not job.cell.python and not (source.folder / "CMakeLists.txt").is_file():
        raise InputError("has no CMakeLists.txt", "for a Python project, set matrix.python", where)
    return project
