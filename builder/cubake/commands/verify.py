"""Making an artifact again from what it records, and comparing."""

import json
import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from cubake import __version__, files
from cubake.audit.difference import Difference, differences
from cubake.build.context import Context, Options
from cubake.build.restore_inputs import Restorer, VerifyOptions
from cubake.build.scheduler import Scheduler
from cubake.errors import CubakeError, InputError, Location
from cubake.formats import archives
from cubake.log import Reporter
from cubake.plan.artifacts import python_of
from cubake.records import provenance
from cubake.records.provenance import Provenance, RecordedCommit
from cubake.spec.document import SCHEMA
from cubake.spec.workspace import Workspace

_MAX_BYTES = 256 * 2**20  # a record holds its patches
_CARRIED = re.compile(rf"([^/]+\.dist-info|info/recipe)/{re.escape(provenance.FILE)}")


def verify(
    file: Path, given: VerifyOptions, workspace: Workspace, options: Options, reporter: Reporter
) -> list[Difference]:
    text, record = _read(file)
    if record.cubake != __version__:
        reporter.warn(f"{file.name} was made by cubake {record.cubake}, whose bytes may differ")
    context = Context(workspace, options, reporter)
    with tempfile.TemporaryDirectory(dir=context.cache.area("tmp")) as scratch:
        restorer = Restorer(file, given, workspace, context.cache, Path(scratch))
        job = restorer.job(record.job)
        if (python := python_of(file.name)) and python != job.cell.python:
            job = replace(job, other_pythons=(python,))
        output = Path(scratch, "dist")
        context.options = replace(options, output=output, reuse=False, check=False)
        context.epoch = record.epoch
        context.locks = context.locks.given(restorer.pins)
        context.provenance[job.id] = text
        for id, commit in restorer.commits.items():
            context.once(("recorded commit", id), partial(RecordedCommit.model_copy, commit))
        result = Scheduler(context).run([*job.all_dependencies, job]).results[-1]
        if not result.artifacts:
            raise CubakeError(f"{file.name} could not be built again")
        suffix = file.suffix
        made = [output / a.path for a in result.artifacts if a.path.endswith(suffix)]
        rebuilt = next((path for path in made if path.name == file.name), made[0] if made else None)
        if rebuilt is None:
            raise CubakeError(f"the recipe in {file.name} makes no {suffix} file")
        return [] if files.sha256(rebuilt) == files.sha256(file) else differences(file, rebuilt)


def _read(file: Path) -> tuple[str, Provenance]:
    where = Location(file)
    if not file.is_file():
        raise InputError("is not a file", "name a wheel or a conda package", where)
    with archives.reading(file, file.name) as members:
        carried = (
            m.content.read(_MAX_BYTES) for m in members if m.content and _CARRIED.fullmatch(m.name)
        )
        text = next(carried, b"").decode(errors="replace")
    if not text:
        hint = "only wheels and conda packages that cubake compiled itself do"
        raise InputError("carries no record of its build", hint, where)
    try:
        if json.loads(text)["schema"] > SCHEMA:
            raise InputError("has a record of a newer schema", "upgrade cubake", where)
        record = Provenance.model_validate_json(text)
    except (ValidationError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"has a damaged {provenance.FILE}", "fetch it again", where) from None
    return text, record
