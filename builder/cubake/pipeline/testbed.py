"""The environment that a test stage runs in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cubake.audit.contents import read_contents
from cubake.check.modules import default_imports
from cubake.check.running import installed_prefix
from cubake.envs import conda
from cubake.formats.elf import Elf
from cubake.formats.wheel import UnpackedWheel
from cubake.journal import Journal
from cubake.pipeline.context import Context
from cubake.pipeline.inputs import Inputs
from cubake.pipeline.installing import install, requires_from_pypi
from cubake.pipeline.workfolder import new_sandbox
from cubake.plan import requirements
from cubake.plan.artifacts import python_of
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.driver import expose_gpu, lend_stubs
from cubake.sandbox.rocm import provide_rocm
from cubake.sandbox.workshop import toolkit_folder
from cubake.spec.names import conda_stem
from cubake.spec.recipe import Stage, Suite
from cubake.spec.workspace import Target, Workspace
from cubake.store import git
from cubake.store.built import BuiltFile
from cubake.store.condarc import network_variables
from cubake.store.sources import Snapshot, fingerprint


@dataclass(frozen=True)
class Testbed:
    """`name` is the target's."""

    name: str
    workspace: Workspace
    context: Context
    built: Mapping[Job, Sequence[BuiltFile]]

    @property
    def target(self) -> Target:
        return self.workspace.settings.targets[self.name]

    def binaries(self, file: BuiltFile) -> Mapping[str, Elf]:
        return self.context.once(file.file, lambda: read_contents(file.file, None).binaries)

    def install(
        self, inputs: Inputs, stage: Stage, file: BuiltFile, journal: Journal, *, imports: bool
    ) -> Sandbox:
        """A new environment with the file and the stage's requirements, and no toolchain."""
        context, job, cache = self.context, inputs.job, self.context.cache
        box = new_sandbox(inputs, "test", context, journal)
        shared = box.scratch.with_name("shared")
        shared.mkdir(exist_ok=True)
        box.mount("work", shared, writable=True)
        self._furnish(box, inputs, stage, file, journal)
        on_gpu, pins = bool(self.target.arch), inputs.pins
        requires = requirements.of_stage(job, stage, on_gpu=on_gpu)
        if requires_from_pypi(job) and stage in job.settings.test:
            found = context.locks.of_stage(
                job, stage, inputs.project, inputs.inherited, journal, on_gpu=on_gpu
            )
            pins = replace(pins, check=found)
        modules = _imports(job, file, box) if imports else []
        siblings = self._siblings(job, file)
        install(job, [file.file], siblings, modules, requires, box, pins, cache, journal)
        if stage.network:
            box.allow_network(network_variables())
        return box

    def _furnish(
        self, box: Sandbox, inputs: Inputs, stage: Stage, file: BuiltFile, journal: Journal
    ) -> None:
        """The target's cache, the stage's suite, and the GPU or what stands in for it."""
        job, cache, libraries = inputs.job, self.context.cache, inputs.job.catalog.libraries
        kept = cache.area("targets") / self.name
        if self.target.cache:
            kept = self.workspace.root / Path(self.target.cache).expanduser()
        kept.mkdir(parents=True, exist_ok=True)
        box.env["XDG_CACHE_HOME"] = str(box.mount("cache", kept.resolve(), writable=True))
        if stage.suite:
            self._suite(job, stage.suite, journal).copy_to(box.scratch / "suite", box.epoch)
        box.folder("suite")
        has_driver = expose_gpu(box, libraries, devices=bool(self.target.arch))
        needed = {name for elf in self.binaries(file).values() for name in elf.needed}

        def toolchain() -> Path:
            seen_at = box.ground.seen_at("toolchain")
            return conda.environment(inputs.pins.toolchain, seen_at, cache, journal)

        if any(map(libraries.is_rocm, needed)):
            provide_rocm(box, job, needed, toolchain, journal)
        elif not has_driver and any(map(libraries.is_driver, needed)):
            lend_stubs(box, toolkit_folder(toolchain(), job) / "lib/stubs", job, needed, journal)

    def _suite(self, job: Job, suite: Suite, journal: Journal) -> Snapshot:
        context, local = self.context, job.recipe.folder / suite.git
        address = str(local.resolve()) if local.exists() else suite.git

        def fill(folder: Path) -> None:
            lfs = context.locks.programs("git-lfs", journal) / "bin/git-lfs" if suite.lfs else None
            git.check_out(address, suite.rev, folder, journal, lfs)

        key = suite.rev + "-lfs" * suite.lfs
        return Snapshot(context.cache.folder("unpacked", key, fill, fingerprint), key)

    def _siblings(self, job: Job, file: BuiltFile) -> list[Path]:
        """The files of the same kind of the jobs that it needs; of a conda package, one format."""
        needed, found = {need.id for need in job.all_needs}, {}
        python = python_of(file.file.name) or job.cell.python
        for other in (other for j, made in self.built.items() if j.id in needed for other in made):
            name = other.file.name
            if other.artifact.kind == file.artifact.kind and python_of(name) in (None, python):
                found[conda_stem(name)] = other.file
        return list(found.values())

    def values(self, box: Sandbox) -> dict[str, str]:
        target = self.target
        folders = {name: box[name] for name in ("recipe", "suite", "cache")}
        folders |= {"source": box["src"], "prefix": installed_prefix(box)}
        return {f"dir.{name}": str(path) for name, path in folders.items()} | {
            "target": self.name,
            "target.name": self.name,
            "target.arch": self.workspace.catalog.hardware.find(target.arch) if target.arch else "",
            "target.marker": target.marker,
        }


def _imports(job: Job, file: BuiltFile, box: Sandbox) -> list[str]:
    if file.artifact.kind != "wheel":
        return job.imports()
    return job.imports(default_imports(UnpackedWheel(file.file, box.scratch / "unpacked")))
