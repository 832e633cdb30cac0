"""Turns the record that an artifact carries back into `JobInputs`, for `cubake verify`."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cubake import files
from cubake.build.inputs import Dependency, JobInputs
from cubake.build.resolve_downloads import DownloadResolver
from cubake.build.resolve_sources import SourceResolver
from cubake.build.services import Services
from cubake.envs.job_locks import JobLocks
from cubake.envs.lock_file import LockMode
from cubake.envs.locked_env import LockedEnv
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.errors import InputError, Location
from cubake.log import JobLog, Reporter
from cubake.plan.artifacts import python_of
from cubake.plan.cell import MatrixCell
from cubake.plan.installed import InstalledFramework
from cubake.plan.job import Job, with_index
from cubake.plan.recipes import RecipeFile
from cubake.plan.toolkit import Toolkit
from cubake.records import provenance
from cubake.records.provenance import LocalFolder, Provenance, RecordedJob
from cubake.sources.checkout import find_checkout
from cubake.sources.git_command import git
from cubake.sources.local import digest_of, list_source
from cubake.spec.archs import parse_archs
from cubake.spec.catalog import Framework, Toolchain
from cubake.spec.document import Document
from cubake.spec.names import version_of
from cubake.spec.recipe import RULES, Check, Recipe
from cubake.spec.workspace import Workspace


@dataclass(frozen=True)
class VerifyOptions:
    """What an artifact cannot carry, and so comes from the command line."""

    sources: Sequence[Path] = ()
    toolkit: Toolkit | None = None
    framework: InstalledFramework | None = None


def inputs_from_provenance(
    file: Path,
    record: Provenance,
    given: VerifyOptions,
    workspace: Workspace,
    services: Services,
    scratch: Path,
    reporter: Reporter,
) -> JobInputs:
    """Fetch the sources that the `record` of the artifact `file` names. No lock file is read.

    The dependencies of the result have no artifacts yet. `scratch` gets the recorded patches.
    """
    restorer = _Restorer(file, record.epoch, given, workspace, services, scratch, reporter)
    inputs = restorer.inputs(record.job)
    # One job may have made a conda package for each of several Pythons.
    if (python := python_of(file.name)) and python != inputs.job.cell.python:
        return replace(inputs, job=replace(inputs.job, other_pythons=(python,)))
    return inputs


@dataclass(frozen=True)
class _Restorer:
    """Restores the jobs of one record. A dependency that several of them share is restored once."""

    file: Path
    epoch: int
    given: VerifyOptions
    workspace: Workspace
    services: Services
    scratch: Path
    reporter: Reporter
    _restored: dict[str, JobInputs] = field(default_factory=dict)

    def inputs(self, record: RecordedJob, near: Sequence[Path] = ()) -> JobInputs:
        key = record.model_dump_json()
        if key not in self._restored:
            try:
                self._restored[key] = self._restore(record, [*self.given.sources, *near])
            except (KeyError, ValueError):
                message = f"has a damaged {provenance.FILE}"
                raise InputError(message, "fetch it again", Location(self.file)) from None
        return self._restored[key]

    def _restore(self, record: RecordedJob, candidates: Sequence[Path]) -> JobInputs:
        # A needed recipe usually lies beside this one.
        names = record.recipe.build.recipes
        near = [base / name for c in candidates for base in (c, c.parent) for name in names]
        dependencies = [self.inputs(needed, near) for needed in record.needs]
        job = self._job(record, tuple(each.job for each in dependencies), candidates)
        envs = {role: LockedEnv(pins.request, pins.files) for role, pins in record.locks.items()}
        toolchain, python, build = (envs.pop(role) for role in ("toolchain", "python", "build"))
        services, log = self.services, JobLog(job.id, self.reporter)
        log.stage("source")
        isolation = services.isolation(envs, log, wanted=services.options.isolate)
        programs = ToolchainLocks(self.workspace, services.cache, LockMode.ADD_MISSING)
        resolver = SourceResolver(services.trees, (), lambda _: isolation, programs.git_lfs)
        sources = resolver.resolve(job, log, building=True, commit=record.git)
        inputs = JobInputs(
            job=sources.job,
            sources=sources.trees,
            details=sources.details,
            locks=JobLocks(envs, toolchain, python, build, check=build),
            dependencies=tuple(Dependency(each, each.digest) for each in dependencies),
            epoch=self.epoch,
            sandbox=isolation.isolated,
            tool_hashes={},
        )
        downloads = DownloadResolver(inputs, services.trees, log).fetch(record.downloads)
        return replace(inputs, downloads=downloads)

    def _job(
        self, record: RecordedJob, dependencies: tuple[Job, ...], candidates: Sequence[Path]
    ) -> Job:
        name, settings, catalog = record.name or "project", record.recipe, self.workspace.catalog
        folder = self.scratch / str(len(self._restored))
        folder.mkdir()
        patches = [folder / f"{number}.patch" for number in range(len(record.patches))]
        for path, content in zip(patches, record.patches, strict=True):
            path.write_bytes(base64.b64decode(content))
        source = settings.source.model_copy(
            update={"patches": tuple(map(str, patches)), "path": None}
        )
        if source.subdir:  # the user may name the project's folder, or the repository's
            up = "../" * len(Path(source.subdir).parts)
            candidates = [*candidates, *(path / up for path in candidates)]
        extras = []
        for extra in source.extra:
            if local := record.extra_folders.get(extra.folder):
                found = self._find(name, f"extra source {extra.folder}", local, (), candidates)
                extra = extra.model_copy(update={"path": str(found)})
            extras.append(extra)
        source = source.model_copy(update={"extra": tuple(extras)})
        if record.source:
            exclude = (*source.exclude, *(f"/{file}" for file in record.source.without))
            path = self._find(name, "source", record.source, exclude, candidates)
            source = source.model_copy(update={"path": str(path), "exclude": exclude})
            checkout = record.git and find_checkout(path)
            if record.git and (checkout and checkout.commit) != record.git.commit:
                raise InputError(
                    f"the build of {name} reads git, and was at commit {record.git.commit}",
                    "give --source a git checkout of that commit",
                    Location(self.file),
                )
        elif source.sha256 and (archive := self._archive(source.sha256, candidates)):
            # Its address may have needed a login or a query, which the record does not keep.
            source = source.model_copy(update={"path": str(archive), "url": (), "pypi": None})
        document = Document(folder / "recipe.toml", {})
        label = re.sub(r"[^\w.-]", "-", name)
        while any(other.job.recipe.name == label for other in self._restored.values()):
            label += "-"  # two recipes may make packages of one name, and ids must differ
        recipe = RecipeFile(label, folder, document, Recipe(), None)
        if record.recipe_folder:
            exclude = tuple(f"/{file}" for file in record.recipe_folder.without)
            found = self._find(name, "recipe's folder", record.recipe_folder, exclude, candidates)
            trees = self.services.trees
            trees.copy(trees.add_files(list_source(found, exclude).paths), folder / "recipe", 0)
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
            dependencies=dependencies,
            toolkit=self.given.toolkit if record.toolkit else None,
            installed_framework=self.given.framework if record.installed_framework else None,
        )
        for option, wanted in (
            ("toolkit", record.toolkit),
            ("installed-framework", record.installed_framework),
        ):
            if job.digest_fields()[option] != wanted:
                flag = "--toolkit" if option == "toolkit" else "--framework-from"
                raise InputError(
                    f"was built with {flag}, version {wanted}",
                    f"name the same with {flag}",
                    Location(self.file),
                )
        return with_index(job, self.workspace)

    def _archive(self, sha256: str, candidates: Sequence[Path]) -> Path | None:
        known = (*candidates, self.services.cache.subfolder("downloads") / sha256)
        return next((p.resolve() for p in known if p.is_file() and files.sha256(p) == sha256), None)

    def _find(
        self,
        name: str,
        what: str,
        local: LocalFolder,
        exclude: Sequence[str],
        candidates: Sequence[Path],
    ) -> Path:
        for path in (path.resolve() for path in candidates if path.exists()):
            if path.is_file():
                digests = [files.sha256(path)]
            else:
                content = digest_of(dict(sorted(list_source(path, exclude).paths.items())))
                digests = [content, *_with_archival(content, path)]
            if local.digest in digests:
                return path
        problem = (
            "none of those given has its content" if candidates else "the artifact cannot name it"
        )
        raise InputError(
            f"the {what} of {name} is a local folder, and {problem}",
            "give it, as it was at the build, with --source PATH",
            Location(self.file),
        )


def _with_archival(content: str, folder: Path) -> list[str]:
    """Return the digest that a record of cubake 0.1.0 has for a source versioned by git."""
    checkout = find_checkout(folder)
    if not (checkout and checkout.commit):
        return []
    node, date = git(folder, "log", "-1", "--no-show-signature", "--format=%H %cI").split()
    options = ["--tags", "--long", "--always", "--abbrev=9", "--match=*[0-9]*"]
    name = git(folder, "describe", *options).strip()
    if "-g" not in name:
        name = f"0.0-{git(folder, 'rev-list', '--count', 'HEAD').strip()}-g{node[:9]}"
    return [files.digest(content, f"node: {node}\nnode-date: {date}\ndescribe-name: {name}\n")]


def _cell(record: RecordedJob) -> MatrixCell:
    axes, framework = dict(record.axes), None
    toolchain = Toolchain(axes.pop("toolchain"), Path("recorded.toml"), record.toolchain)
    if record.framework and (name := axes.pop("framework")):
        version = str(version_of(name))
        framework = Framework(name.removesuffix(version), version, record.framework)
    return MatrixCell(toolchain, framework, axes.pop("python", None), axes.pop("platform"), axes)
