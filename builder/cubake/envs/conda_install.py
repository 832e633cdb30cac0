"""Chooses what to install with a job's conda packages, for their check or their image.

The solve is a real one, so that a missing dependency shows. But it can take other packages only
from those that the job's lock files pin.
"""

from collections.abc import Sequence
from pathlib import Path

from cubake.cache.cache import Cache
from cubake.envs import conda
from cubake.envs.job_locks import JobLocks
from cubake.envs.locked_env import LockedEnv
from cubake.errors import CubakeError
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.spec.lock import EnvSpec


class MissingPins(CubakeError):
    """The built packages need conda packages that exist, but that the job's locks do not pin."""

    def __init__(self, specs: list[str], cause: str, unlocked: LockedEnv) -> None:
        super().__init__(f"with only the locked packages, {cause}", "run `cubake lock --update`")
        self.specs = specs
        """The packages' dependencies."""
        self.unlocked = unlocked
        """What conda chooses from the whole channel."""


def solve_locked(
    job: Job, specs: Sequence[str], channel: Path, locks: JobLocks, cache: Cache, log: JobLog
) -> LockedEnv:
    """Solve `specs`, which name packages of the local `channel`, with the job's pins."""
    env_spec = EnvSpec(kind="conda", platform=job.cell.platform, requires=tuple(specs))
    among = locks.conda_files(job.cell.platform)
    try:
        return conda.solve(env_spec, locks.preferred(), cache, log, local=channel, among=among)
    except conda.Unsolvable as error:
        # If this fails too, the fault is the package's, and no lock should remember it.
        unlocked = conda.solve(env_spec, locks.preferred(), cache, log, local=channel)
        depends = conda.dependencies_in(channel)
        if job.cell.python and not job.settings.conda.recipe:
            # The job's packages for its other Pythons have the same ones, but for these.
            depends = [spec for spec in depends if spec.split()[0] not in ("python", "python_abi")]
        raise MissingPins(depends, error.message, unlocked) from None
