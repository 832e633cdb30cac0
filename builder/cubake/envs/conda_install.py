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

    def __init__(self, specs: list[str], cause: str, from_channel: LockedEnv) -> None:
        super().__init__(f"with only the locked packages, {cause}", "run `cubake lock --update`")
        self.specs = specs
        """The packages' dependencies."""
        self.from_channel = from_channel
        """The solution that conda finds when it may use the whole channel."""


def solve_locked(
    job: Job, specs: Sequence[str], channel: Path, locks: JobLocks, cache: Cache, log: JobLog
) -> LockedEnv:
    """Solve `specs`, which name packages of the local `channel`, with the job's pins."""
    env_spec = EnvSpec(kind="conda", platform=job.cell.platform, requires=tuple(specs))
    among = locks.conda_files(job.cell.platform)
    try:
        return conda.solve(env_spec, locks.preferred(), cache, log, local=channel, among=among)
    except conda.Unsolvable as error:
        # If this fails too, the package's dependencies are wrong, and must not reach a lock file.
        from_channel = conda.solve(env_spec, locks.preferred(), cache, log, local=channel)
        depends = conda.dependencies_in(channel)
        if job.cell.python and not job.settings.conda.recipe:
            # One list serves all of the job's Pythons, so it must not name one of them.
            depends = [spec for spec in depends if spec.split()[0] not in ("python", "python_abi")]
        raise MissingPins(depends, error.message, from_channel) from None
