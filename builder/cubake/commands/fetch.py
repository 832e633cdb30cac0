"""Downloading all that a later `build --offline` needs, for its checks too."""

from dataclasses import replace

from cubake import files
from cubake.build.context import Context
from cubake.build.inputs import gather, with_image_inputs
from cubake.build.work_folder import new_sandbox, work_folder
from cubake.check.conda import prefetch_conda
from cubake.check.wheel import prefetch_wheels
from cubake.commands.lock import lock_plan
from cubake.image.base import fetch_base
from cubake.log import JobLog
from cubake.plan import images
from cubake.plan.planner import Plan
from cubake.sandbox.build_sandbox import mount_environments


def fetch_plan(plan: Plan, context: Context) -> None:
    lock_plan(replace(plan, all_jobs=plan.jobs, is_whole=False), context)
    cache = context.cache
    for job in plan.jobs:
        log, work = JobLog(job.id, context.reporter), work_folder(job, cache)
        if job.settings.conda.recipe:
            log.warn(f"conda-build downloads as it goes: build {job.recipe.name} once instead")
            continue
        inputs = gather(job, context, log)
        log.stage("download")
        if "image" in job.outputs:
            skopeo = context.skopeo(log)
            if base := with_image_inputs(inputs, context, log).base:
                fetch_base(base, job.cell.platform, skopeo)
        if not images.compiles(job):
            context.reporter.done(job.id, "fetched", "")
            continue
        with cache.exclusive(work):
            sandbox = new_sandbox(inputs, "fetch", context, log)
            mount_environments(sandbox, job, inputs.pins, [], cache, log)
            if "wheel" in job.outputs:
                prefetch_wheels(job, sandbox, inputs.pins, cache, log)
            if "conda" in job.outputs:
                prefetch_conda(job, sandbox, inputs.pins, cache, log)
            files.remove(sandbox.scratch)
        context.reporter.done(job.id, "fetched", "")
