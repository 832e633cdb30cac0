"""The files that jobs will make: one job for each file, and one file for each name."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from cubake.errors import InputError, InputErrors
from cubake.plan.job import Job
from cubake.spec.names import version_of


def wheel_version(job: Job) -> str:
    local = job.wheel_local.lower().replace("-", ".").replace("_", ".")
    return (job.version or "*") + f"+{local}" * bool(local)


def platform_tag(job: Job) -> str:
    return f"manylinux_2_28_{job.cell.platform}"


def file_names(job: Job) -> list[str]:
    """What the job's files will be called, with `*` for what only its build can tell."""
    python = "cp" + (job.cell.python or "").replace(".", "")
    tags = {"cpython": f"{python}-{python}", "abi3": "cp3*-abi3", "none": "py3-none"}[job.abi]
    number = job.settings.package.build_number
    name = canonicalize_name(job.wheel_name).replace("-", "_")
    return [
        f"{name}-{wheel_version(job)}{f'-{number}' * bool(number)}-{tags}-{platform_tag(job)}.whl"
    ]


def merge_equivalent(jobs: Sequence[Job]) -> list[Job]:
    """Where one file serves several Pythons or framework releases, keep the oldest's job."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        groups.setdefault(_sameness(job), []).append(job)
    merged = []
    for group in groups.values():
        first, *rest = sorted(group, key=_age)
        merged.append(replace(first, covers=tuple(job.id for job in rest)) if rest else first)
    return merged


def check_names(jobs: Sequence[Job]) -> None:
    makers: dict[str, Job] = {}
    errors: list[InputError] = []
    for job in jobs:
        for name in file_names(job):
            if (other := makers.setdefault(name, job)) is not job and len(errors) < 5:
                ours, theirs = job.cell.axes, other.cell.axes
                differing = [f"{{{axis}}}" for axis in ours if ours[axis] != theirs.get(axis)]
                hint = (
                    f"put {' or '.join(differing) or 'what differs'} in wheel.name or wheel.local"
                )
                message = f"{other.id} and {job.id} would both make {name}"
                errors.append(InputError(message, hint, job.recipe.document.locate("wheel")))
    if errors:
        raise InputErrors(errors)


def _sameness(job: Job) -> object:
    axes, framework = job.cell.axes, job.cell.framework
    if job.abi != "cpython":
        axes.pop("python", None)
    if framework and (job.stable_abi or framework.facts.abi == "forward"):
        axes["framework"] = framework.name
    if axes == job.cell.axes:
        return job.id
    local = job.settings.wheel.local and job.wheel_local
    return job.recipe.name, *axes.items(), job.wheel_name, local, job.settings.model_dump_json()


def _age(job: Job) -> tuple[object, object]:
    return version_of(str(job.cell.framework)), version_of(job.cell.python or "")
