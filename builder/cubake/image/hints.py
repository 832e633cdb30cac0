"""Suggests what to do when buildah fails."""

import re

from cubake import host
from cubake.errors import CommandError
from cubake.image.buildah import missing_prerequisites
from cubake.plan.job import Job

_NO_NETWORK = "(?i)name resolution|network is unreachable|could not resolve|failure resolving"


def hint_for(job: Job, error: CommandError) -> str:
    """Return the hint for a kind of failure that is known, or else an empty string."""
    if re.search("(?i)exec format error", error.output) and job.cell.platform != host.machine():
        return f"RUN needs a {job.cell.platform} machine, or qemu-user-static with binfmt"
    if re.search("short-name|short name", error.output):
        return "name the image in image.base, or give its registry in FROM"
    if re.search(_NO_NETWORK, error.output) and not job.settings.image.network:
        return "RUN has no network unless image.network = true"
    lacking = missing_prerequisites()
    return f"this user lacks {' and '.join(lacking)}" if lacking else ""
