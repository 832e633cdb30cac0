"""Implements `cubake verify`: rebuilds an artifact from its provenance, and compares the two."""

import shlex
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from cubake import __version__, files
from cubake.audit.difference import Difference, differences
from cubake.build.inputs import Dependency, JobInputs
from cubake.build.local_worker import LocalWorker
from cubake.build.options import BuildOptions
from cubake.build.provenance import read_provenance
from cubake.build.restore_inputs import VerifyOptions, inputs_from_provenance
from cubake.build.services import Services, open_services
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter
from cubake.spec.workspace import Workspace


@dataclass(frozen=True)
class Comparison:
    """How a new build differs from a file, and which version of cubake built that file."""

    differences: list[Difference]
    built_by: str


def verify(
    file: Path,
    verify_options: VerifyOptions,
    workspace: Workspace,
    options: BuildOptions,
    reporter: Reporter,
) -> Comparison:
    """Return how a new build differs from `file`. It reuses no artifact and no object."""
    text, record = read_provenance(file)
    if record.cubake != __version__:
        reporter.warn(f"{file.name}: {version_advice(file, record.cubake)}")
    services = open_services(replace(options, reuse=False, check=False))
    with tempfile.TemporaryDirectory(dir=services.cache.subfolder("tmp")) as name:
        scratch = Path(name)
        inputs = inputs_from_provenance(
            file, record, verify_options, workspace, services, scratch, reporter
        )
        built = _rebuild(replace(inputs, provenance=text), {}, services, scratch, reporter)
        if built is None:
            raise CubakeError(f"{file.name} could not be built again")
        folder = services.trees.path(built.files_hash)
        artifacts = [folder / a.path for a in built.artifacts if a.path.endswith(file.suffix)]
        if not artifacts:
            raise CubakeError(f"the recipe in {file.name} makes no {file.suffix} file")
        rebuilt = next((path for path in artifacts if path.name == file.name), artifacts[0])
        is_same = files.sha256(rebuilt) == files.sha256(file)
        return Comparison([] if is_same else differences(file, rebuilt), record.cubake)


def version_advice(file: Path, version: str) -> str:
    """Say how to verify a file that another version of cubake built."""
    return (
        f"it was built by cubake {version}, and this is {__version__}, which gives other bytes; "
        f"use cubake {version}: check out that version of its source in FOLDER, and run "
        f"`uvx --from FOLDER cubake verify {shlex.quote(str(file))}` with the same options"
    )


def _rebuild(
    inputs: JobInputs,
    built: dict[str, Dependency],
    services: Services,
    scratch: Path,
    reporter: Reporter,
) -> Dependency | None:
    """Build the dependencies that are not yet in `built`, and then the job. None is a failure."""
    job, dependencies = inputs.job, []
    for other in (dependency.inputs for dependency in inputs.dependencies):
        dependency = built.get(other.job.id) or _rebuild(other, built, services, scratch, reporter)
        if dependency is None:
            return None
        dependencies.append(dependency)
    inputs, worker = replace(inputs, dependencies=tuple(dependencies)), LocalWorker(services)
    try:
        outcome = worker.build(inputs, JobLog(job.id, reporter))
        if outcome.error or outcome.missing:
            cause = outcome.error.message if outcome.error else "its record lacks a requirement"
            reporter.done(job.id, "failed", cause)
            return None
        built[job.id] = Dependency(inputs, inputs.digest, outcome.artifacts)
        folder = scratch / f"artifacts-{len(built)}"
        for artifact in outcome.artifacts:
            files.copy(worker.artifact_folder(job) / artifact.path, folder / artifact.path)
        services.trees.register(built[job.id].files_hash, folder)
    finally:
        worker.release(job, failed=job.id not in built)
    reporter.done(job.id, "built", "")
    return built[job.id]
