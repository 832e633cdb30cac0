"""Writing down a job's inputs, for its artifacts to carry."""

import base64
from pathlib import Path

from cubake import __version__
from cubake.build.inputs import Inputs
from cubake.plan import images
from cubake.plan.job import Job
from cubake.plan.secrets import without_secrets
from cubake.records.provenance import LocalFolder, Provenance, RecordedJob, RecordedPins
from cubake.sources.fetch import own_files
from cubake.spec.document import SCHEMA
from cubake.spec.placeholders import used_in
from cubake.spec.recipe import Settings, is_fetched


def provenance_of(inputs: Inputs, epoch: int) -> str:
    fields = {"schema": SCHEMA, "cubake": __version__, "epoch": epoch, "job": _recorded(inputs)}
    return Provenance.model_validate(fields).model_dump_json(indent=1, exclude_unset=True) + "\n"


def _recorded(inputs: Inputs) -> RecordedJob:
    job, pins = inputs.job, inputs.pins
    source, framework = job.settings.source, job.cell.framework
    uses_recipe = any("dir.recipe" in used_in(command) for command in job.settings.build.before)
    environments = pins.base | {
        "toolchain": pins.toolchain,
        "python": pins.python,
        "build": pins.build,
    }
    commit = {"git": inputs.repository.record} if inputs.repository else {}
    return RecordedJob(
        **commit,
        name=job.name,
        version=job.version,
        axes=job.cell.axes,
        toolchain=job.cell.toolchain.config,
        framework=framework.config.model_copy(
            update={"releases": {framework.version: framework.release}}
        )
        if framework
        else None,
        framework_build=job.framework_build.name if job.framework_build else None,
        archs=tuple(map(str, job.archs)),
        abi=job.abi,
        date=job.identity()["date"],
        recipe=_portable(job),
        source=None
        if is_fetched(source)
        else _local(job, job.recipe.folder / (source.path or "."), inputs.unpatched),
        recipe_folder=_local(job, job.recipe.folder, inputs.recipe_files.digest)
        if uses_recipe and inputs.recipe_files
        else None,
        patches=tuple(
            base64.b64encode((job.recipe.folder / job.fill(name)).read_bytes()).decode()
            for name in source.patches
        ),
        toolkit=job.toolkit.version if job.toolkit else None,
        installed_framework=job.installed_framework.version if job.installed_framework else None,
        locks={
            name: RecordedPins(
                request=type(found.request).model_validate(
                    found.request.model_dump(exclude_defaults=True)
                ),
                files={
                    origin: dict(sorted(hashes.items()))
                    for origin, hashes in sorted(found.files.items())
                },
            )
            for name, found in sorted(environments.items())
            if name != "images"
        },
        needs=tuple(
            _recorded(dependency) for dependency in inputs.needs if images.compiles(dependency.job)
        ),
    )


def _portable(job: Job) -> Settings:
    settings = job.settings
    data = settings.model_dump(
        exclude_defaults=True, exclude={"check": True, "test": True, "source": {"path"}}
    )
    data.pop("image", None)
    data["outputs"] = [output for output in settings.outputs if output != "image"]
    data.setdefault("source", {})
    return Settings.model_validate(without_secrets(data, job))


def _local(job: Job, folder: Path, digest: str) -> LocalFolder:
    root = folder.resolve()
    inside = {str(path.relative_to(root)) for path in own_files(job) if path.is_relative_to(root)}
    return LocalFolder(digest=digest, without=tuple(sorted(inside)) if root.is_dir() else ())
