"""Making an artifact again from what it records, and comparing."""

import base64
import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from cubake import __version__, files
from cubake.audit.difference import Difference, differences
from cubake.envs.lockfile import Mode
from cubake.envs.locks import JobPins, Locks
from cubake.envs.pins import Pins
from cubake.errors import CubakeError, InputError, Location
from cubake.formats import archives
from cubake.journal import Journal, Watcher
from cubake.pipeline.context import Context, Options
from cubake.pipeline.scheduler import Scheduler
from cubake.plan import provenance
from cubake.plan.artifacts import python_of
from cubake.plan.cell import Cell
from cubake.plan.installed import InstalledFramework
from cubake.plan.job import Job, with_index
from cubake.plan.provenance import LocalFolder, Provenance, RecordedJob
from cubake.plan.recipes import RecipeFile
from cubake.plan.toolkit import Toolkit
from cubake.spec.archs import parse_archs
from cubake.spec.catalog import Framework, Toolchain
from cubake.spec.document import MAX_BYTES, SCHEMA, Document
from cubake.spec.names import version_of
from cubake.spec.project import Project
from cubake.spec.recipe import RULES, Check, Recipe
from cubake.spec.workspace import Workspace
from cubake.store import sources
from cubake.store.cache import Cache

_CARRIED = re.compile(rf"([^/]+\.dist-info|info/recipe)/{re.escape(provenance.FILE)}")


@dataclass(frozen=True)
class Given:
    """What an artifact cannot carry, from the command line."""

    sources: Sequence[Path] = ()
    toolkit: Toolkit | None = None
    framework: InstalledFramework | None = None


class _RecordedLocks(Locks):
    def __init__(self, workspace: Workspace, cache: Cache, pins: dict[str, JobPins]) -> None:
        super().__init__(workspace, cache, Mode.LOCKED)
        self._pins = pins

    def of_job(
        self, job: Job, project: Project, inherited: Iterable[str], journal: Journal
    ) -> JobPins:
        return self._pins[job.id]

    def base(self, journal: Journal) -> dict[str, Pins]:
        return next(iter(self._pins.values())).base


def verify(
    file: Path, given: Given, workspace: Workspace, options: Options, watcher: Watcher
) -> list[Difference]:
    text, record = _read(file)
    if record.cubake != __version__:
        watcher.warn(f"{file.name} was made by cubake {record.cubake}, whose bytes may differ")
    context = Context(workspace, options, watcher)
    with tempfile.TemporaryDirectory(dir=context.cache.area("tmp")) as scratch:
        restorer = _Restorer(file, given, workspace, context.cache, Path(scratch))
        job = restorer.job(record.job)
        if (python := python_of(file.name)) and python != job.cell.python:
            job = replace(job, other_pythons=(python,))
        output = Path(scratch, "dist")
        context.options = replace(options, output=output, reuse=False, check=False)
        context.epoch = record.epoch
        context.locks = _RecordedLocks(workspace, context.cache, restorer.pins)
        context.provenance[job.id] = text
        result = Scheduler(context).run([*job.all_needs, job]).results[-1]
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
            m.content.read(MAX_BYTES) for m in members if m.content and _CARRIED.fullmatch(m.name)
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


@dataclass
class _Restorer:
    """Turns records back into jobs."""

    file: Path
    given: Given
    workspace: Workspace
    cache: Cache
    scratch: Path
    pins: dict[str, JobPins] = field(default_factory=dict)
    _jobs: dict[str, Job] = field(default_factory=dict)

    def job(self, record: RecordedJob, near: Sequence[Path] = ()) -> Job:
        key = record.model_dump_json()
        if key not in self._jobs:
            try:
                self._jobs[key] = self._restore(record, [*self.given.sources, *near])
            except (KeyError, ValueError):
                raise InputError(
                    f"has a damaged {provenance.FILE}", "fetch it again", Location(self.file)
                ) from None
        return self._jobs[key]

    def _restore(self, record: RecordedJob, candidates: Sequence[Path]) -> Job:
        name, settings, catalog = record.name or "project", record.recipe, self.workspace.catalog
        # A needed recipe usually lies beside this one.
        near = [
            base / need
            for c in candidates
            for base in (c, c.parent)
            for need in settings.build.recipes
        ]
        needs = tuple(self.job(need, near) for need in record.needs)
        folder = self.scratch / str(len(self._jobs))
        folder.mkdir()
        patches = [folder / f"{number}.patch" for number in range(len(record.patches))]
        for path, content in zip(patches, record.patches, strict=True):
            path.write_bytes(base64.b64decode(content))
        source = settings.source.model_copy(
            update={"patches": tuple(map(str, patches)), "path": None}
        )
        if record.source:
            exclude = (*source.exclude, *(f"/{file}" for file in record.source.without))
            path = self._find(name, "source", record.source, exclude, candidates)
            source = source.model_copy(update={"path": str(path), "exclude": exclude})
        document = Document(folder / "recipe.toml", {})
        recipe = RecipeFile(
            re.sub(r"[^\w.-]", "-", name) + "-" * len(self._jobs), folder, document, Recipe(), None
        )
        if record.recipe_folder:
            exclude = tuple(f"/{file}" for file in record.recipe_folder.without)
            found = self._find(name, "recipe's folder", record.recipe_folder, exclude, candidates)
            sources.local(found, exclude, self.cache).copy_to(folder / "recipe", 0)
            recipe = replace(recipe, folder=folder / "recipe")
        cell = _cell(record)
        job = Job(
            recipe=recipe,
            cell=cell,
            settings=settings.model_copy(
                update={"source": source, "check": Check.model_validate({"allow": RULES})}
            ),
            catalog=catalog,
            archs=parse_archs(record.archs),
            abi=record.abi,
            name=record.name,
            version=record.version,
            date=record.date or "",
            framework_build=catalog.toolchains.get(record.framework_build or "", cell.toolchain)
            if cell.framework
            else None,
            needs=needs,
            toolkit=self.given.toolkit if record.toolkit else None,
            installed_framework=self.given.framework if record.installed_framework else None,
        )
        for option, wanted in (
            ("toolkit", record.toolkit),
            ("installed-framework", record.installed_framework),
        ):
            if job.identity()[option] != wanted:
                flag = "--toolkit" if option == "toolkit" else "--framework-from"
                raise InputError(
                    f"was built with {flag}, version {wanted}",
                    f"name the same with {flag}",
                    Location(self.file),
                )
        locks = {role: Pins(found.request, found.files) for role, found in record.locks.items()}
        toolchain, python, build = (locks.pop(role) for role in ("toolchain", "python", "build"))
        self.pins[job.id] = JobPins(locks, toolchain, python, build, check=build)
        return with_index(job, self.workspace)

    def _find(
        self,
        name: str,
        what: str,
        local: LocalFolder,
        exclude: Sequence[str],
        candidates: Sequence[Path],
    ) -> Path:
        for path in (path.resolve() for path in candidates if path.exists()):
            found = (
                files.sha256(path)
                if path.is_file()
                else sources.local(path, exclude, self.cache, is_source=what == "source").digest
            )
            if found == local.digest:
                return path
        problem = (
            "none of those given has its content" if candidates else "the artifact cannot name it"
        )
        raise InputError(
            f"the {what} of {name} is a local folder, and {problem}",
            "give it, as it was at the build, with --source PATH",
            Location(self.file),
        )


def _cell(record: RecordedJob) -> Cell:
    axes, framework = dict(record.axes), None
    toolchain = Toolchain(axes.pop("toolchain"), Path(), record.toolchain)
    if record.framework and (name := axes.pop("framework")):
        version = str(version_of(name))
        framework = Framework(name.removesuffix(version), version, record.framework)
    return Cell(toolchain, framework, axes.pop("python", None), axes.pop("platform"), axes)
