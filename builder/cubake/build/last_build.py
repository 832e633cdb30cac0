"""Remembers how many files a job compiled, so that its next build can show how far it is."""

from cubake.cache import history
from cubake.cache.cache import Cache
from cubake.plan.job import Job


class CountedBuild(history.LastBuild):
    """A job's most recent build, with the number of its compiles."""

    compiles: int = 0


def expected_compiles(job: Job, cache: Cache) -> int:
    """Return the number of compiles in the job's last build, or 0 if that is not known."""
    last = history.last_build(job, cache)
    return CountedBuild.model_validate(last.model_dump()).compiles if last else 0
