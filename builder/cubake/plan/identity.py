"""A package's name and version: the recipe's word, or else the project's."""

from dataclasses import replace
from pathlib import Path

from cubake.errors import InputError
from cubake.plan.job import Job
from cubake.spec.model import Mistake
from cubake.spec.project import read_version
from cubake.spec.recipe import parse_version


def identify(job: Job, name: str | None, version: str | None, source: Path | None = None) -> Job:
    """`job` with what it did not know yet, from the project's own `name` and `version`."""
    package = job.settings.package
    job = replace(job, name=job.name or package.name or name)
    if job.version:
        return job
    if package.version.file:
        version = read_version(source / package.version.file) if source else None
    version = package.version.value or version
    if not version:
        return job
    try:
        public = parse_version(version).public
        if package.version_suffix.lstrip(".-").startswith("dev"):
            public = public.partition(".dev")[0]  # a version has room for one
        return replace(job, version=str(parse_version(public + job.fill(package.version_suffix))))
    except Mistake as mistake:
        hint = f'{mistake.hint}; a suffix looks like ".dev{{date}}"'
        raise InputError(str(mistake), hint, job.recipe.document.locate("package")) from None
