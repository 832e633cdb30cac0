"""Works out the base and the tags of a job's image, and checks them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubake import host
from cubake.errors import InputError, InputErrors
from cubake.plan.job import Job
from cubake.spec.model import InvalidValue
from cubake.spec.recipe import DEFAULTS, RECIPE_BASE

LAYOUT = "images"
BLOBS = f"{LAYOUT}/blobs/sha256"


def compiles(job: Job) -> bool:
    return job.outputs != ("image",)


def base_of(job: Job) -> str:
    return job.fill(job.settings.image.base or "")


def base_dependency(job: Job) -> Job | None:
    """Return the job whose image is this job's base, if any. It is the last dependency."""
    chained = "image" in job.outputs and base_of(job).startswith(RECIPE_BASE)
    return job.dependencies[-1] if chained else None


def named_base(job: Job) -> str:
    """Return the image's base, unless that is empty or another job's image."""
    name = base_of(job) if "image" in job.outputs else ""
    return "" if name == "scratch" or base_dependency(job) else name


def tags(job: Job) -> list[str]:
    default = "-".join(filter(None, [job.recipe.name, job.version, job.cell.name]))
    named = job.settings.image.tags or [DEFAULTS]
    return list(dict.fromkeys(default if tag == DEFAULTS else job.fill(tag) for tag in named))


def manifest_tags(job: Job) -> list[str]:
    return list(dict.fromkeys(map(job.fill, job.settings.image.manifest_tags)))


def why_unchecked(job: Job) -> str:
    platform = job.cell.platform
    emulated = Path("/proc/sys/fs/binfmt_misc", f"qemu-{platform}").exists()
    if "image" in job.outputs and platform != host.machine() and not emulated:
        return f"not checked: this machine has no binfmt entry to run {platform} images"
    return ""


def problems(job: Job) -> Iterator[tuple[tuple[str, ...], InvalidValue]]:
    image, relative = job.settings.image, "give a path relative to the recipe's folder"
    if image.containerfile and not (job.recipe.folder / image.containerfile).is_file():
        yield (
            ("image", "containerfile"),
            InvalidValue(f"{image.containerfile!r} does not exist", relative),
        )
    if not (job.recipe.folder / image.context).is_dir():
        yield ("image", "context"), InvalidValue(f"{image.context!r} is not a folder", relative)
    if not image.containerfile and not compiles(job):
        hint = "set image.containerfile, or add a wheel or a conda package to outputs"
        yield ("image",), InvalidValue("has nothing to install", hint)
    elif not base_of(job) and (not image.containerfile or "{image.base}" in str(image.args)):
        yield (
            ("image", "base"),
            InvalidValue("is not set for this job", "name an image to start from"),
        )


def check_tags(jobs: Sequence[Job]) -> None:
    """Refuse invalid tags, and tags that clash, since all images go to one repository.

    Only a manifest tag may be shared, and only by jobs that differ in platform.
    """
    owners: dict[str, list[tuple[Job, bool]]] = {}
    errors = []
    for job in jobs:
        if "image" not in job.outputs:
            continue
        named = [*((tag, False) for tag in tags(job)), *((tag, True) for tag in manifest_tags(job))]
        for tag, shared in named:
            where = job.recipe.document.locate("image", "manifest-tags" if shared else "tags")
            if not re.fullmatch(r"\w[\w.-]{0,127}", tag, re.ASCII):
                hint = 'use up to 128 letters, digits, "_", "." and "-", with no "." or "-" first'
                errors.append(InputError(f"gives {tag!r}, which is not a tag", hint, where))
            for other, also_shared in owners.setdefault(tag, [])[:2]:
                if not (shared and also_shared) or other.cell.platform == job.cell.platform:
                    message = f"{other.id} and {job.id} would both be tagged {tag}"
                    hint = f"put {job.cell.placeholders_unlike(other.cell)} in the tag"
                    errors.append(InputError(message, hint, where))
            owners[tag].append((job, shared))
    if errors:
        raise InputErrors(errors[:5])
