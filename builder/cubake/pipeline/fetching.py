"""Downloading all that a later `build --offline` needs, for its checks too."""

from dataclasses import replace

from cubake import files
from cubake.check.conda import prefetch_conda
from cubake.check.wheel import prefetch_wheels
from cubake.journal import Journal
from cubake.pipeline.context import Context
from cubake.pipeline.inputs import gather, with_image_inputs
from cubake.pipeline.locking import lock_plan
from cubake.pipeline.workfolder import new_sandbox, work_folder
from cubake.plan import images
from cubake.plan.planner import Plan
from cubake.sandbox.workshop import furnish
from cubake.store.bases import fetch_base


def fetch_plan(plan: Plan, context: Context) -> None:
    lock_plan(replace(plan, unmerged=plan.jobs, is_whole=False), context)
    cache = context.cache
    for job in plan.jobs:
        journal, work = Journal(job.id, context.watcher), work_folder(job, cache)
        if job.settings.conda.recipe:
            journal.warn(f"conda-build downloads as it goes: build {job.recipe.name} once instead")
            continue
        inputs = gather(job, context, journal)
        journal.stage("download")
        if "image" in job.outputs:
            skopeo = context.skopeo(journal)
            if base := with_image_inputs(inputs, context, journal).base:
                fetch_base(base, job.cell.platform, skopeo)
        if not images.compiles(job):
            context.watcher.done(job.id, "fetched", "")
            continue
        with cache.exclusive(work):
            box = new_sandbox(inputs, "fetch", context, journal)
            furnish(box, job, inputs.pins, [], cache, journal)
            if "wheel" in job.outputs:
                prefetch_wheels(job, box, inputs.pins, cache, journal)
            if "conda" in job.outputs:
                prefetch_conda(job, box, inputs.pins, cache, journal)
            files.remove(box.scratch)
        context.watcher.done(job.id, "fetched", "")
