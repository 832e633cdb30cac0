"""Pinning all that a plan's jobs need, without building them."""

import itertools
from pathlib import Path

from cubake import files, host
from cubake.build.context import Context
from cubake.build.inputs import Inputs, gather, named_base
from cubake.build.work_folder import compiling, work_folder
from cubake.cache.cache import open_cache
from cubake.compile.pep517 import Backend
from cubake.envs.job_locks import Locks
from cubake.envs.lock_file import LockMode
from cubake.log import JobLog, Reporter
from cubake.plan import images
from cubake.plan.planner import Plan
from cubake.plan.requirements import from_index
from cubake.spec.workspace import Workspace


def lock_plan(plan: Plan, context: Context) -> list[Path]:
    """Return the locks that changed. Jobs that a recipe no longer has are forgotten."""
    answers: dict[object, dict[str, list[str]]] = {}
    for job in plan.all_jobs:
        log = JobLog(job.id, context.reporter)
        inputs = gather(job, context, log)
        if _must_ask(inputs, context):
            # Asking takes the framework's install, so one Python and release answer for all.
            framework = job.cell.framework
            kin = (
                job.cell.sdist,
                job.recipe,
                inputs.source.digest,
                framework and framework.name,
                job.settings.build.model_dump_json(),
                *job.cell.own.values(),
            )
            if kin not in answers:
                answers[kin] = _ask(inputs, context, log)
            inputs.having_learned(context, log, **answers[kin])
        if (
            job.cell.python
            and images.compiles(job)
            and not (job.settings.conda.recipe or job.cell.sdist)
        ):
            for stage, on_gpu in itertools.product(job.settings.test, (False, True)):
                context.locks.of_stage(
                    job, stage, inputs.project, inputs.inherited, log, on_gpu=on_gpu
                )
        context.reporter.done(job.id, "locked", "")
    if plan.is_whole and context.options.locks is not LockMode.LOCKED:
        for recipe in plan.recipes:
            names = {job.cell.name for job in plan.all_jobs if job.recipe is recipe}
            bases = {named_base(job) for job in plan.all_jobs if job.recipe is recipe}
            if context.locks.of_recipe(recipe).path.exists():
                context.locks.of_recipe(recipe).keep_only(names, bases)
    return context.locks.changed


def lock_toolchains(workspace: Workspace, reporter: Reporter, *, update: bool) -> list[Path]:
    locks = Locks(
        workspace,
        open_cache(),
        LockMode.UPDATE if update else LockMode.ADD_MISSING,
        renew_shared=True,
    )
    catalog, machine, log = workspace.catalog, host.machine(), JobLog("toolchains", reporter)
    log.stage("lock")
    locks.base(log)
    for name in catalog.base.on_demand:
        locks.on_demand(name, log)
    for python in catalog.base.pythons:
        locks.python(python, machine, log)
    for toolchain in catalog.toolchains.values():
        if machine in toolchain.config.platforms:
            locks.toolchain(toolchain, machine, log)
            locks.toolchain(toolchain, machine, log, compilers_only=True)
            if toolchain.config.headers:
                locks.headers(toolchain, machine, log)
        for target in (p for p in toolchain.config.platforms if p != machine):
            if toolchain.config.cross_packages:
                locks.cross_toolchain(toolchain, target, log)
                locks.target_system(target, log)
                for python in catalog.base.pythons:
                    locks.python(python, target, log)
            else:
                locks.toolchain(toolchain, target, log)
    return locks.changed


def _must_ask(inputs: Inputs, context: Context) -> bool:
    """Whether the project keeps requirements in code, where only running it can find them."""
    job, mode = inputs.job, context.options.locks
    if job.cell.build_platform != host.machine() or not images.compiles(job):
        return False
    if not job.cell.python or job.settings.conda.recipe or job.dependencies:
        return False  # what it needs is not built yet, so its first build must tell
    setup = inputs.source.folder / "setup.py"
    hidden = inputs.project.dependencies is None or (
        setup.is_file() and b"setup_requires" in setup.read_bytes()
    )
    known = context.locks.file_of(job).asked(job.cell.name) is not None
    return hidden and mode is not LockMode.LOCKED and (mode is LockMode.UPDATE or not known)


def _ask(inputs: Inputs, context: Context, log: JobLog) -> dict[str, list[str]]:
    work = work_folder(inputs.job, context.cache)
    with context.cache.exclusive(work), context.cache.guarding_environments():
        with compiling(inputs, context, log) as session:
            build = from_index(inputs.job, Backend(session, inputs.project).build_requirements())
        inputs = inputs.having_learned(context, log, build=build)
        with compiling(inputs, context, log) as session:
            requires = Backend(session, inputs.project).dependencies()
        files.remove(work)
    return {"build": build, "run": [text for text in requires if "extra ==" not in text]}
