"""A job's work folder, and the sandboxes that are set up in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cubake import files, process
from cubake.compile.session import Session, open_session
from cubake.journal import Journal
from cubake.package.stamping import stamp_source
from cubake.pipeline.context import Context
from cubake.pipeline.inputs import Inputs
from cubake.plan import images
from cubake.plan.job import Job
from cubake.sandbox.box import Mount, Sandbox
from cubake.sandbox.workshop import furnish, mount_needs
from cubake.store.cache import Cache
from cubake.store.repository import restore_links
from cubake.store.sources import date_for_building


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


def new_sandbox(inputs: Inputs, name: str, context: Context, journal: Journal) -> Sandbox:
    """An empty sandbox that shows the recipe, and has its own copy of the source."""
    scratch = work_folder(inputs.job, context.cache) / name
    files.remove(scratch)
    box = Sandbox(context.ground(journal), scratch, context.epoch)
    source = copy_source(inputs, scratch / "src", context.epoch, with_git=name == "build")
    top = box.mount("src", scratch / "src", writable=True)
    if source != scratch / "src":
        box.mounts["repository"] = box.mounts.pop("src")
        box.mounts["src"] = Mount(source, top / source.relative_to(scratch / "src"), "--bind")
    # With no sandbox, git would go on up to a repository that happens to hold the cache.
    box.env["GIT_CEILING_DIRECTORIES"] = str(top.parent)
    if inputs.recipe_files:
        inputs.recipe_files.copy_to(scratch / "recipe", context.epoch)
    box.folder("recipe")
    return box


@contextmanager
def admitted(inputs: Inputs, context: Context, journal: Journal) -> Iterator[None]:
    """Hold one of the places for jobs that build. One that must wait downloads meanwhile."""
    job = inputs.job
    try:
        if not context.places.join(job.id):
            if images.compiles(job) and not job.settings.conda.recipe:
                journal.stage("download")
                scratch = work_folder(job, context.cache) / "download"
                box = Sandbox(context.ground(journal), scratch, context.epoch)
                furnish(box, job, inputs.pins, context.needed(job, "wheel"), context.cache, journal)
            journal.stage("waiting")
            context.places.wait(job.id)
        process.check_stop()
        yield
    finally:
        context.places.leave(job.id)


@contextmanager
def compiling(inputs: Inputs, context: Context, journal: Journal) -> Iterator[Session]:
    """The job's sandbox, ready for its build system, with the `before` commands run."""
    job, pins, cache = inputs.job, inputs.pins, context.cache
    journal.stage("environment")
    box = new_sandbox(inputs, "build", context, journal)
    furnish(box, job, pins, context.needed(job, "wheel"), cache, journal)
    if packages := context.needed(job, "conda"):
        mount_needs(box, job, packages, cache, journal)
    with open_session(job, box, pins, context.sharing(job), cache, journal) as session:
        journal.stage("compile")
        session.run_before()
        yield session
