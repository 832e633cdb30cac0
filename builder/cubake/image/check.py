"""Runs a job's imports and `check.commands` inside its image."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cubake.errors import CommandError, CubakeError
from cubake.image import rootfs
from cubake.image.buildah import Buildah
from cubake.image.hints import hint_for
from cubake.plan.job import Job
from cubake.spec.model import parse_duration

_SHELL = 'command -v bash >/dev/null && exec bash -e -o pipefail -c "$0"; exec sh -ec "$0"'
_FOLDERS = {name: Path("/cubake", name) for name in ("work", "source", "recipe")}


def check_image(
    job: Job,
    manifest: Path,
    imports: Sequence[str],
    copy_sources: Callable[[], object],
    buildah: Buildah,
    scratch: Path,
) -> None:
    """Run the checks. `copy_sources` fills `source` and `recipe` in `scratch` for the container."""
    if not (scripts := _scripts(job, imports or job.imports())):
        return
    copy_sources()
    for name in _FOLDERS:
        (scratch / name).mkdir(exist_ok=True)
    (scratch / "work").chmod(0o777)  # the image's user may be anyone
    mounts = {inside: scratch / name for name, inside in _FOLDERS.items()}
    image, timeout = buildah.load(manifest, scratch), parse_duration(job.settings.build.timeout)
    for script in scripts:
        try:
            buildah.run(image, ["sh", "-c", _SHELL, script], mounts, timeout)
        except CommandError as error:
            message = f"the check `{script}` failed in the image: {error.message}"
            raise CubakeError(message, hint_for(job, error)) from None


def _scripts(job: Job, imports: Sequence[str]) -> list[str]:
    scripts, check, framework = [], job.settings.check, job.cell.framework
    if imports:
        modules = [framework.module, *imports] if framework else imports
        scripts.append(f"python3 -c 'import {', '.join(modules)}'")
    # Commands that need `check.requires` cannot run here: those packages are not in the image.
    if not check.requires or job.engine == "none":
        scripts += [job.command(c, _FOLDERS | {"prefix": rootfs.PREFIX}) for c in check.commands]
    return scripts
