"""Turning what an artifact records back into jobs."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cubake import files
from cubake.cache.cache import Cache
from cubake.envs.job_locks import JobLocks
from cubake.envs.locked_env import LockedEnv
from cubake.errors import InputError, Location
from cubake.plan.cell import MatrixCell
from cubake.plan.installed import InstalledFramework
from cubake.plan.job import Job, with_index
from cubake.plan.recipes import RecipeFile
from cubake.plan.toolkit import Toolkit
from cubake.records import provenance
from cubake.records.provenance import LocalFolder, RecordedCommit, RecordedJob
from cubake.sources import fetch as sources
from cubake.sources.checkout import find_checkout
from cubake.sources.git_command import git
from cubake.spec.archs import parse_archs
from cubake.spec.catalog import Framework, Toolchain
from cubake.spec.document import Document
from cubake.spec.names import version_of
from cubake.spec.recipe import RULES, Check, Recipe
from cubake.spec.workspace import Workspace


@dataclass(frozen=True)
class VerifyOptions:
    """What an artifact cannot carry, from the command line."""

    sources: Sequence[Path] = ()
    toolkit: Toolkit | None = None
    framework: InstalledFramework | None = None


@dataclass
class Restorer:
    file: Path
    given: VerifyOptions
    workspace: Workspace
    cache: Cache
    scratch: Path
    pins: dict[str, JobLocks] = field(default_factory=dict)
    commits: dict[str, RecordedCommit] = field(default_factory=dict)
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
            base / dependency
            for c in candidates
            for base in (c, c.parent)
            for dependency in settings.build.recipes
        ]
        needs = tuple(self.job(dependency, near) for dependency in record.needs)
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
        while any(other.recipe.name == label for other in self._jobs.values()):
            label += "-"  # two recipes may make packages of one name, and ids must differ
        recipe = RecipeFile(label, folder, document, Recipe(), None)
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
            dependencies=needs,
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
        locks = {
            role: LockedEnv(found.request, found.files) for role, found in record.locks.items()
        }
        toolchain, python, build = (locks.pop(role) for role in ("toolchain", "python", "build"))
        self.pins[job.id] = JobLocks(locks, toolchain, python, build, check=build)
        if record.git:
            self.commits[job.id] = record.git
        return with_index(job, self.workspace)

    def _archive(self, sha256: str, candidates: Sequence[Path]) -> Path | None:
        known = (*candidates, self.cache.area("downloads") / sha256)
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
                content = sources.local(path, exclude, self.cache).digest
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
