"""`cubake fetch`."""

from cubake.build.context import Context, Options
from cubake.cli import terminal
from cubake.cli.progress import watching
from cubake.cli.selectors import Recipes, Selectors, planned
from cubake.commands.fetch import fetch_plan
from cubake.envs.lock_file import LockMode


def fetch(*recipes: Recipes, selectors: Selectors | None = None, locked: bool = False) -> None:
    """Download all that `cubake build --offline` needs for the chosen jobs.

    Example: `cubake fetch fusedops --python 3.12`

    Parameters
    ----------
    locked
        Fail if a lock is missing or stale, instead of writing it.
    """
    plan, workspace = planned(recipes, selectors)
    with watching(0) as progress:
        context = Context(
            workspace, Options(locks=LockMode.LOCKED if locked else LockMode.ADD_MISSING), progress
        )
        fetch_plan(plan, context)
    what = "everything"
    if any(job.settings.conda.recipe for job in plan.jobs):
        what = "everything but what conda-build downloads"
    terminal.message(f"{what} is in {context.cache.root}")
