"""Implements `cubake fetch`: downloads what a later `build --offline` and its checks need."""

from dataclasses import replace

from cubake import files
from cubake.build.inputs import JobInputs
from cubake.build.resolve import InputResolver
from cubake.build.sandboxes import install_environments, work_folder
from cubake.build.services import Services
from cubake.check.conda import prefetch_conda
from cubake.check.wheel import prefetch_wheels
from cubake.commands.lock import lock_plan
from cubake.image.base import fetch_base
from cubake.log import JobLog, Reporter
from cubake.plan.planner import Plan
from cubake.spec.downloads import DownloadRequest


def fetch_plan(plan: Plan, resolver: InputResolver, services: Services, reporter: Reporter) -> None:
    chosen = replace(plan, all_jobs=plan.jobs, is_complete=False)
    lock_plan(chosen, resolver, services, reporter, recheck_downloads=False)
    for job in plan.jobs:
        log = JobLog(job.id, reporter)
        if job.engine == "conda-build":
            log.warn(f"conda-build downloads as it goes: build {job.recipe.name} once instead")
            continue
        inputs = resolver.resolve_inputs(job, log)
        log.stage("download")
        pins = resolver.locks.file_of(job).downloads(job.cell.name)
        resolver.add_downloads(inputs, [DownloadRequest(*pin.key) for pin in pins], log)
        if "image" in job.outputs:
            skopeo = resolver.skopeo(log)  # this installs the programs that build images
            if (base := inputs.base_image) and not base.is_local:
                fetch_base(base, None, job.cell.platform, skopeo)
        if job.engine != "none":
            _fetch_environments(inputs, services, log)
        reporter.done(job.id, "fetched", "")


def _fetch_environments(inputs: JobInputs, services: Services, log: JobLog) -> None:
    job, cache = inputs.job, services.cache
    with cache.exclusive(work_folder(job, cache)):
        sandbox = install_environments(inputs, services, log)
        if "wheel" in job.outputs:
            prefetch_wheels(job, sandbox, inputs.locks, cache, log)
        if "conda" in job.outputs:
            prefetch_conda(job, sandbox, inputs.locks, cache, log)
        files.remove(sandbox.scratch)
