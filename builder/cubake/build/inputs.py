"""Everything that goes into a job, gathered before any of it is built."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cubake import files
from cubake.build.context import Context
from cubake.envs.job_locks import JobLocks
from cubake.errors import InputError
from cubake.fingerprint import code_hash
from cubake.image.base import BaseImage, find_base
from cubake.log import JobLog
from cubake.plan import images
from cubake.plan.changes import named_by_recipe
from cubake.plan.identity import own_version, with_name_and_version
from cubake.plan.inference import frameworks_used
from cubake.plan.job import Job
from cubake.sources import fetch, lfs
from cubake.sources import local as tree
from cubake.sources.build_scripts import find_git_use, needs_folder
from cubake.sources.fetch import SourceTree
from cubake.sources.local import SourceFiles
from cubake.sources.patches import patched, read_patches
from cubake.sources.repository import (
    Repository,
    find_repository,
    require_submodules,
    uncommitted_names,
)
from cubake.spec.catalog import Catalog
from cubake.spec.lock import DynamicRequirements
from cubake.spec.placeholders import used_in
from cubake.spec.project import Project, read_project
from cubake.spec.templates import stage_templates, templates


@dataclass(frozen=True)
class Inputs:
    job: Job
    source: SourceTree
    unpatched: str
    """The digest by which a local source is recognised."""
    unpatched_content: str
    patches: dict[str, str]
    """Their hashes. Their order is in the recipe."""
    recipe_files: SourceTree | None
    """The recipe's folder, if a command uses it."""
    project: Project
    inherited: tuple[str, ...]
    """What the wheels of the jobs that it needs require."""
    pins: JobLocks
    needs: tuple["Inputs", ...]
    uncommitted: tuple[str, ...] = ()
    """The files of the job's inputs that differ from their git checkout's commit."""
    repository: Repository | None = None
    """What the build sees of git, if its scripts ask."""
    own_version: str | None = None
    """The version that the source itself states, which the job's may replace."""
    missing_submodules: tuple[str, ...] = ()
    """Those that are not initialised, and that the build was not seen to need."""
    base: BaseImage | None = None
    image_context: SourceTree | None = None

    def parts(self, context: Context, log: JobLog) -> dict[str, Any]:
        """All that the digest covers, by names that can tell a user what changed."""
        job, framework = self.job, self.job.cell.framework
        uses_recipe = any("dir.recipe" in used_in(text) for _, text in templates(job.settings))
        return {
            "cubake": code_hash(),
            "data": context.once(("data", id(job.catalog)), lambda: _data_digest(job.catalog)),
            "toolchain": files.digest(job.cell.toolchain.config.model_dump(mode="json")),
            "framework": framework and files.digest(framework.config.model_dump(mode="json")),
            "job": {"id": job.id, "kernels": job.expects_kernels, **job.identity()},
            "source": self.unpatched_content,
            "git": self.repository and self.repository.git_folders.digest,
            "patches": self.patches,
            "recipe-folder": self.recipe_files.digest
            if self.recipe_files and uses_recipe
            else None,
            "base": self.base and self.base.digest,
            "image-context": self.image_context and self.image_context.digest,
            "containerfile": self.image_context
            and files.sha256(job.recipe.folder / (job.settings.image.containerfile or "")),
            "locks": self.pins.digests(),
            "needs": {
                dependency.id: context.results[dependency.id].digest
                for dependency in job.dependencies
            },
            "--toolkit": job.toolkit and job.toolkit.digest,
            "--framework-from": job.installed_framework and job.installed_framework.digest,
            "epoch": context.epoch,
            "sandbox": is_sandboxed(context, log),
        }

    def digest(self, context: Context, log: JobLog) -> str:
        return files.digest(self.parts(context, log))

    def having_learned(self, context: Context, log: JobLog, **requirements: list[str]) -> Self:
        """Lock requirements that the project gave only when it ran: `build` or `run` ones."""
        lock, name = context.locks.file_of(self.job), self.job.cell.name
        update = {kind: tuple(sorted(texts)) for kind, texts in requirements.items()}
        lock.record(name, (lock.asked(name) or DynamicRequirements()).model_copy(update=update))
        return replace(self, pins=context.locks.of_job(self.job, self.project, self.inherited, log))


def is_sandboxed(context: Context, log: JobLog) -> bool:
    """Whether this run's jobs are built in a sandbox. A run on a cluster has settled it before."""
    return context.once("sandboxed", lambda: context.isolation(log).isolated)


def gather(
    job: Job, context: Context, log: JobLog, *, announce: bool = True, building: bool = True
) -> Inputs:
    """Fetch, patch and lock. Unless `building`, the source's git history is not needed."""
    skip = [context.options.output.resolve(), context.cache.root]
    if announce:
        log.stage("source")
    contents, settings = read_patches(job), job.settings.source

    def git_lfs() -> Path:
        return context.locks.programs("git-lfs", log) / "bin/git-lfs"

    source, local = context.once(
        (job.recipe.document.origin, settings, *map(job.fill, settings.url)),
        lambda: fetch.fetch_source(job, context.cache, skip, git_lfs, log),
    )
    archive = job.recipe.folder / (settings.path or ".")
    unpatched = files.sha256(archive) if archive.is_file() else source.digest
    content = source.digest
    patches = {name: hashlib.sha256(text).hexdigest() for name, text in contents.items()}
    if patches:
        source = patched(job, source, contents, context.isolation(log), context.cache, log)
    project = _project(job, source, context)
    used = frameworks_used(project, job.catalog)
    if used and job.framework_omitted and images.compiles(job):
        raise InputError(
            f"is built with {used[0]}, but its jobs name no framework, so nothing would match "
            "its CUDA or pin it in the wheel",
            f'set matrix.framework to a release of {used[0]}, or to "none" if the result does '
            "not depend on it",
            job.recipe.document.locate("matrix", "framework"),
        )
    # Planning read the source before it was patched.
    job = with_name_and_version(
        replace(job, version=None), project.name, project.version, source.folder
    )
    repository = None
    if building and images.compiles(job):
        repository = _repository(job, source, local, context, log)
    recipe_files = None
    for key, template in (*templates(job.settings), *stage_templates(job.settings)):
        names = used_in(template)
        if "dir.recipe" in names:
            recipe_files = recipe_files or fetch.recipe_files(job, context.cache, skip)
        if "version" in names and not job.version and key[0] == "build":
            message = "uses {version}, which this project tells only once it is built"
            raise InputError(message, "set package.version", job.recipe.document.locate(*key))
    if announce:
        log.stage("lock")
    inherited: list[str] = []
    needs = tuple(
        gather(dependency, context, log, announce=False, building=building)
        for dependency in job.dependencies
    )
    uncommitted = _uncommitted(job, local, skip, context) if building else set()
    uncommitted.update(*(dependency.uncommitted for dependency in needs))
    for dependency in (dependency for dependency in needs if "wheel" in dependency.job.outputs):
        inherited += [
            *dependency.inherited,
            *context.locks.run_requirements(dependency.job, dependency.project),
        ]
    pins = context.locks.of_job(job, project, inherited, log)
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
        uncommitted=tuple(sorted(uncommitted)),
        repository=repository,
        own_version=own_version(job, project.version, source.folder),
        missing_submodules=tuple(local.missing_submodules) if local else (),
    )


def _repository(
    job: Job, source: SourceTree, local: SourceFiles | None, context: Context, log: JobLog
) -> Repository | None:
    if not (job.settings.source.git or (local and local.checkout)):
        return None
    commands = job.settings.build.before

    def find() -> Repository | None:
        missing = local.missing_submodules if local else []
        needed = [name for name in missing if needs_folder(source.folder, name, commands)]
        require_submodules(job.recipe.folder / (job.settings.source.path or "."), needed)
        lfs.refuse_named_pointers(source.folder, commands)
        use = find_git_use(source.folder, commands)
        recorded = context.once(("recorded commit", job.id), lambda: None)
        if not (use.reads_repository or recorded):
            return None
        return find_repository(job, local, use, recorded, context.cache, log)

    key = "git", job.recipe.document.origin, job.settings.source, source, commands, job.version
    return context.once(key, find)


def _uncommitted(
    job: Job, local: SourceFiles | None, skip: list[Path], context: Context
) -> set[str]:
    """Name the source's uncommitted files, and those of the recipe and of what it names."""
    named = [job.recipe.folder / name for name in named_by_recipe(job)]
    if job.recipe.lock:
        named.append(Path(job.recipe.document.origin))

    def find() -> set[str]:
        paths = set(local.uncommitted) if local else set()
        for path in (path.resolve() for path in named if path.exists()):
            paths |= tree.list_source(path, (), skip, follow_links=False).uncommitted
        return uncommitted_names(job, paths)

    key = "uncommitted", job.recipe.document.origin, job.settings.source, *named
    return set(context.once(key, find))


def _data_digest(catalog: Catalog) -> str:
    tables = catalog.base, catalog.libraries, catalog.hardware, catalog.manylinux
    return files.digest([table.model_dump(mode="json") for table in tables])


def named_base(job: Job) -> str:
    """The base that is neither another job's image nor empty."""
    name = images.base_of(job) if "image" in job.outputs else ""
    return "" if name == "scratch" or images.needed_base(job) else name


def _base(job: Job, context: Context, log: JobLog) -> BaseImage | None:
    if not (name := named_base(job)):
        return None
    pinned, folder = context.locks.of_recipe(job.recipe).image(name), job.recipe.folder
    return context.once(
        ("base", folder, name), lambda: find_base(name, folder, pinned, context.skopeo(log))
    )


def with_image_inputs(inputs: Inputs, context: Context, log: JobLog) -> Inputs:
    """Apart from `gather`, since only a build needs the registry to answer."""
    job, image, found = inputs.job, inputs.job.settings.image, None
    if "image" in job.outputs and image.containerfile:
        skip = {context.options.output.resolve(), context.cache.root, *fetch.own_files(job)}
        folder = (job.recipe.folder / image.context).resolve()
        found = fetch.local(folder, (), context.cache, skip)
    return replace(inputs, base=_base(job, context, log), image_context=found)


def _project(job: Job, source: SourceTree, context: Context) -> Project:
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
