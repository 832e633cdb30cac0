"""Installing a job's files in a new sandbox, for its checks or for a test stage."""

from collections.abc import Sequence
from pathlib import Path

from cubake.cache.cache import Cache
from cubake.check.conda import install_conda
from cubake.check.wheel import install_wheel
from cubake.envs.conda_specs import python_dependencies
from cubake.envs.job_locks import JobLocks
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.spec import Sandbox


def install(
    job: Job,
    files: Sequence[Path],
    siblings: Sequence[Path],
    imports: Sequence[str],
    requires: Sequence[str],
    sandbox: Sandbox,
    pins: JobLocks,
    cache: Cache,
    log: JobLog,
    *,
    locked: bool = False,
) -> None:
    """One wheel, or conda packages that go together. `imports` run before `requires` are added.

    Unless `locked`, conda may add packages that no lock pins, such as those of a test stage.
    """
    if files[0].suffix == ".whl":
        install_wheel(job, files[0], siblings, imports, requires, sandbox, pins, cache, log)
        return
    if requires_from_pypi(job):
        requires = python_dependencies(job, pins.check.applicable(requires))
    install_conda(job, files, siblings, imports, requires, sandbox, pins, cache, log, locked=locked)


def requires_from_pypi(job: Job) -> bool:
    """Whether the recipe names what checks and tests need as Python packages, not conda ones."""
    return bool(job.cell.python and not job.settings.conda.recipe)
