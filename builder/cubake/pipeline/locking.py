"""Pinning all that a plan's jobs need, without building them."""

import itertools
from pathlib import Path

from cubake import files, host
from cubake.compile.pep517 import Backend
from cubake.envs.lockfile import Mode
from cubake.envs.locks import Locks
from cubake.journal import Journal, Watcher
from cubake.pipeline.context import Context
from cubake.pipeline.inputs import Inputs, gather, named_base
from cubake.pipeline.workfolder import compiling, work_folder
from cubake.plan import images
from cubake.plan.planner import Plan
from cubake.plan.requirements import from_index
from cubake.spec.workspace import Workspace
from cubake.store.cache import open_cache


def lock_plan(plan: Plan, context: Context) -> list[Path]:
    """Return the locks that changed. Jobs that a recipe no longer has are forgotten."""
    answers: dict[object, dict[str, list[str]]] = {}
    for job in plan.unmerged:
        journal = Journal(job.id, context.watcher)
        inputs = gather(job, context, journal)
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
                answers[kin] = _ask(inputs, context, journal)
            inputs.having_learned(context, journal, **answers[kin])
        if (
            job.cell.python
            and images.compiles(job)
            and not (job.settings.conda.recipe or job.cell.sdist)
        ):
            for stage, on_gpu in itertools.product(job.settings.test, (False, True)):
                context.locks.of_stage(
                    job, stage, inputs.project, inputs.inherited, journal, on_gpu=on_gpu
                )
        context.watcher.done(job.id, "locked", "")
    if plan.is_whole and context.options.locks is not Mode.LOCKED:
        for recipe in plan.recipes:
            names = {job.cell.name for job in plan.unmerged if job.recipe is recipe}
            bases = {named_base(job) for job in plan.unmerged if job.recipe is recipe}
            if context.locks.of_recipe(recipe).path.exists():
                context.locks.of_recipe(recipe).keep_only(names, bases)
    return context.locks.changed


def lock_toolchains(workspace: Workspace, watcher: Watcher, *, update: bool) -> list[Path]:
    locks = Locks(
        workspace, open_cache(), Mode.UPDATE if update else Mode.COMPLETE, renew_shared=True
    )
    catalog, machine, journal = workspace.catalog, host.machine(), Journal("toolchains", watcher)
    journal.stage("lock")
    locks.base(journal)
    for name in catalog.base.on_demand:
        locks.on_demand(name, journal)
    for python in catalog.base.pythons:
        locks.python(python, machine, journal)
    for toolchain in catalog.toolchains.values():
        if machine in toolchain.facts.platforms:
            locks.toolchain(toolchain, machine, journal)
            locks.toolchain(toolchain, machine, journal, compilers_only=True)
            if toolchain.facts.headers:
                locks.headers(toolchain, machine, journal)
        for target in (p for p in toolchain.facts.platforms if p != machine):
            if toolchain.facts.cross_packages:
                locks.cross_toolchain(toolchain, target, journal)
                locks.target_system(target, journal)
                for python in catalog.base.pythons:
                    locks.python(python, target, journal)
            else:
                locks.toolchain(toolchain, target, journal)
    return locks.changed


def _must_ask(inputs: Inputs, context: Context) -> bool:
    """Whether the project keeps requirements in code, where only running it can find them."""
    job, mode = inputs.job, context.options.locks
    if job.cell.build_platform != host.machine() or not images.compiles(job):
        return False
    if not job.cell.python or job.settings.conda.recipe or job.needs:
        return False  # what it needs is not built yet, so its first build must tell
    setup = inputs.source.folder / "setup.py"
    hidden = inputs.project.dependencies is None or (
        setup.is_file() and b"setup_requires" in setup.read_bytes()
    )
    known = context.locks.file_of(job).asked(job.cell.name) is not None
    return hidden and mode is not Mode.LOCKED and (mode is Mode.UPDATE or not known)


def _ask(inputs: Inputs, context: Context, journal: Journal) -> dict[str, list[str]]:
    work = work_folder(inputs.job, context.cache)
    with context.cache.exclusive(work), context.cache.guarding_environments():
        with compiling(inputs, context, journal) as session:
            build = from_index(inputs.job, Backend(session, inputs.project).build_requirements())
        inputs = inputs.having_learned(context, journal, build=build)
        with compiling(inputs, context, journal) as session:
            requires = Backend(session, inputs.project).dependencies()
        files.remove(work)
    return {"build": build, "run": [text for text in requires if "extra ==" not in text]}
