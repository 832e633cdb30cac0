"""A job's work folder, and the sandboxes that are set up in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cubake import files, process
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.cache.cache import Cache
from cubake.compile.session import Session, open_session
from cubake.log import JobLog
from cubake.package.stamping import stamp_source
from cubake.plan import images
from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import mount_dependencies, mount_environments
from cubake.sandbox.spec import Mount, Sandbox
from cubake.sources.fetch import date_for_building
from cubake.sources.repository import restore_links


def work_folder(job: Job, cache: Cache) -> Path:
    """The same each time, since without a sandbox it is in the compile cache's keys."""
    return cache.area("work") / f"{job.slug}-{files.digest(job.recipe.document.origin)[:8]}"


def copy_source(inputs: Inputs, folder: Path, epoch: int, *, with_git: bool) -> Path:
    """Copy the source into `folder`, at its place in its repository, and return that place."""
    source, version = folder, inputs.job.version
    if with_git and inputs.repository:
        inputs.repository.git_folders.copy_to(folder, epoch)
        source = folder / inputs.repository.prefix
    inputs.source.copy_to(source, epoch)
    if inputs.own_version and version:
        stamp_source(source, inputs.own_version, version, inputs.job.settings.package.version.file)
    if with_git and inputs.repository:
        restore_links(inputs.repository, folder)
    date_for_building(folder, epoch)
    return source


def new_sandbox(inputs: Inputs, name: str, context: Context, log: JobLog) -> Sandbox:
    """An empty sandbox that shows the recipe, and has its own copy of the source."""
    scratch = work_folder(inputs.job, context.cache) / name
    files.remove(scratch)
    sandbox = Sandbox(context.isolation(log), scratch, context.epoch)
    source = copy_source(inputs, scratch / "src", context.epoch, with_git=name == "build")
    top = sandbox.mount("src", scratch / "src", writable=True)
    if source != scratch / "src":
        sandbox.mounts["repository"] = sandbox.mounts.pop("src")
        sandbox.mounts["src"] = Mount(source, top / source.relative_to(scratch / "src"), "--bind")
    # With no sandbox, git would go on up to a repository that happens to hold the cache.
    sandbox.env["GIT_CEILING_DIRECTORIES"] = str(top.parent)
    if inputs.recipe_files:
        inputs.recipe_files.copy_to(scratch / "recipe", context.epoch)
    sandbox.folder("recipe")
    return sandbox


@contextmanager
def admitted(inputs: Inputs, context: Context, log: JobLog) -> Iterator[None]:
    """Hold one of the places for jobs that build. One that must wait downloads meanwhile."""
    job = inputs.job
    try:
        if not context.places.join(job.id):
            if images.compiles(job) and not job.settings.conda.recipe:
                log.stage("download")
                scratch = work_folder(job, context.cache) / "download"
                sandbox = Sandbox(context.isolation(log), scratch, context.epoch)
                mount_environments(
                    sandbox, job, inputs.pins, context.needed(job, "wheel"), context.cache, log
                )
            log.stage("waiting")
            context.places.wait(job.id)
        process.check_stop()
        yield
    finally:
        context.places.leave(job.id)


@contextmanager
def compiling(inputs: Inputs, context: Context, log: JobLog) -> Iterator[Session]:
    """The job's sandbox, ready for its build system, with the `before` commands run."""
    job, pins, cache = inputs.job, inputs.pins, context.cache
    log.stage("environment")
    sandbox = new_sandbox(inputs, "build", context, log)
    mount_environments(sandbox, job, pins, context.needed(job, "wheel"), cache, log)
    if packages := context.needed(job, "conda"):
        mount_dependencies(sandbox, job, packages, cache, log)
    with open_session(job, sandbox, pins, context.sharing(job), cache, log) as session:
        log.stage("compile")
        session.run_before()
        yield session
