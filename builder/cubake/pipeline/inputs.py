"""Everything that goes into a job, gathered before any of it is built."""

from dataclasses import dataclass, replace
from typing import Self

from cubake import __version__, files
from cubake.envs.locks import JobPins
from cubake.errors import InputError
from cubake.journal import Journal
from cubake.pipeline.context import Context
from cubake.plan.identity import identify
from cubake.plan.job import Job
from cubake.spec.lock import Asked
from cubake.spec.placeholders import used_in
from cubake.spec.project import Project, read_project
from cubake.spec.templates import templates
from cubake.store import sources
from cubake.store.sources import Snapshot


@dataclass(frozen=True)
class Inputs:
    job: Job
    source: Snapshot
    recipe_files: Snapshot | None
    """The recipe's folder, if a command uses it."""
    project: Project
    pins: JobPins

    def digest(self, context: Context, journal: Journal) -> str:
        return files.digest(
            __version__,
            self.job.id,
            self.job.identity(),
            self.source.digest,
            self.recipe_files and self.recipe_files.digest,
            self.pins.digests(),
            context.epoch,
            context.ground(journal).isolated,
        )

    def having_learned(self, context: Context, journal: Journal, **requirements: list[str]) -> Self:
        """Lock requirements that the project gave only when it ran: `build` or `run` ones."""
        lock, name = context.locks.of_recipe(self.job.recipe), self.job.cell.name
        update = {kind: tuple(sorted(texts)) for kind, texts in requirements.items()}
        lock.record(name, (lock.asked(name) or Asked()).model_copy(update=update))
        return replace(self, pins=context.locks.of_job(self.job, self.project, journal))


def gather(job: Job, context: Context, journal: Journal) -> Inputs:
    skip = [context.options.output.resolve(), context.cache.root]
    journal.stage("source")
    source = sources.fetch_source(job, context.cache, skip, journal)
    project = read_project(source.folder)
    job = identify(job, project.name, project.version, source.folder)
    recipe_files = None
    for key, template in templates(job.settings):
        used = used_in(template)
        if "dir.recipe" in used:
            recipe_files = recipe_files or sources.recipe_files(job, context.cache, skip)
        if "version" in used and not job.version and key[0] == "build":
            message = "uses {version}, which this project tells only once it is built"
            raise InputError(message, "set package.version", job.recipe.document.locate(*key))
    journal.stage("lock")
    return Inputs(job, source, recipe_files, project, context.locks.of_job(job, project, journal))
