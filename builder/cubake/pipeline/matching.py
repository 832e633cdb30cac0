"""Which built files belong to which jobs, and whether a GPU can run them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from cubake import host
from cubake.audit.coverage import cover, kernel_archs
from cubake.formats.elf import Elf
from cubake.plan.artifacts import wheel_version
from cubake.plan.job import Job
from cubake.plan.planner import Plan
from cubake.store.built import Built, BuiltFile


def files_by_job(plan: Plan, built: Built) -> dict[Job, list[BuiltFile]]:
    """By the manifest's ids, or else by the names that the jobs' wheels would have."""
    jobs = {job.id: job for job in (*plan.unmerged, *plan.jobs)}
    found: dict[Job, list[BuiltFile]] = {}
    for file in built.files:
        name = PurePosixPath(file.artifact.path).name
        job = jobs.get(file.job.id) if file.job else None
        if not (job or (file.job and file.job.axes)):
            job = _by_name(name, [*plan.jobs, *plan.unmerged])
        if job:
            found.setdefault(job, []).append(file)
    return found


def why_unfit(job: Job, binaries: Callable[[], Mapping[str, Elf]], arch: str | None) -> str:
    if job.cell.platform != host.machine():
        return f"it is for {job.cell.platform}"
    if arch is None:
        return ""
    with_code = {member: elf for member, elf in binaries().items() if elf.device_code}
    # One library that fits is enough: a wheel that is only partly built for it should fail there.
    if not with_code or any(
        cover(e, arch, job.catalog.hardware) != "none" for e in with_code.values()
    ):
        return ""
    return f"it holds {', '.join(kernel_archs(with_code.values()))}, and nothing for {arch}"


def _by_name(name: str, jobs: Sequence[Job]) -> Job | None:
    """Of any version, since a nightly's holds another day's date."""
    try:
        project, version, _, tags = parse_wheel_filename(name)
    except InvalidWheelFilename:
        return None
    for job in (job for job in jobs if "wheel" in job.outputs):
        planned = project == canonicalize_name(job.wheel_name)
        planned &= (version.local or "") == wheel_version(job).partition("+")[2]
        abis = ("none", "abi3", f"cp{job.cell.python}".replace(".", ""))
        platforms = ("any", job.cell.platform)
        if planned and any(tag.abi in abis and tag.platform.endswith(platforms) for tag in tags):
            return job
    return None
