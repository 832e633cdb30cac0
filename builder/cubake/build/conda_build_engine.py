"""Handing a job to conda-build."""

from cubake import files
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.work_folder import copy_source, work_folder
from cubake.compile.conda_build import run_conda_build
from cubake.envs import conda
from cubake.errors import InputError
from cubake.log import JobLog
from cubake.network.conda_config import channel_address, network_variables
from cubake.package.conda import PackagedConda
from cubake.spec.names import SUBDIRS


def build_with_conda_build(inputs: Inputs, context: Context, log: JobLog) -> list[PackagedConda]:
    job, cache, pins = inputs.job, context.cache, inputs.pins
    work = work_folder(job, cache) / "build"
    files.remove(work)
    source = copy_source(inputs, work / "src", context.epoch, with_git=True)
    recipe = source / (job.settings.conda.recipe or "")
    if not recipe.exists():
        where = job.recipe.document.locate("conda", "recipe")
        raise InputError(
            f"{job.settings.conda.recipe!r} is not in the source", "check the path", where
        )
    log.stage("environment")
    # conda-build keeps lock files in its own prefix if it can, and otherwise in its home folder.
    engine = conda.environment(pins.base["conda-build"], None, cache, log, blocked=["locks"])
    tools = conda.environment(pins.base["tools"], None, cache, log)
    needed = context.needed(job, "conda")
    channels = [conda.make_channel(work / "needs", needed, job.cell.platform)] if needed else []
    (work / "engine").mkdir()
    log.stage("compile")
    with context.budget.turn(0, 1) as cores:  # its compiles do not ask for turns
        packages = run_conda_build(
            job,
            engine=engine,
            tools=tools,
            recipe=recipe / "meta.yaml" if recipe.is_dir() else recipe,
            work=work / "engine",
            channels=channels,
            gcc=pins.toolchain.versions[f"gxx_impl_{SUBDIRS[job.cell.platform]}"].partition(".")[0],
            cores=cores,
            epoch=context.epoch,
            # A script that edits a hard link in its prefix would change conda's package cache.
            client_env=network_variables() | {"CONDA_ALWAYS_COPY": "true"},
            channel=channel_address(),
            cache=cache,
            log=log,
        )
    return [PackagedConda([package]) for package in packages]
