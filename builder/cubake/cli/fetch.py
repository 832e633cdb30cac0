"""Defines `cubake fetch`, which downloads what an offline build needs."""

from cubake.build.options import BuildOptions
from cubake.build.resolve import InputResolver
from cubake.build.services import open_services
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
    services = open_services(BuildOptions(locked=locked))
    mode = LockMode.LOCKED if locked else LockMode.ADD_MISSING
    with watching(0) as progress:
        fetch_plan(plan, InputResolver(workspace, services, mode), services, progress)
    terminal.message(f"everything is in {services.cache.root}")
