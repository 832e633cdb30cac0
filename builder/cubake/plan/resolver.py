"""Turning the cells of one recipe into jobs."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from cubake.errors import InputError, InputErrors, Location
from cubake.plan import matrix
from cubake.plan.cell import Cell
from cubake.plan.compatibility import framework_build
from cubake.plan.identity import identify
from cubake.plan.job import Job
from cubake.plan.recipes import RecipeFile
from cubake.plan.selection import Selection
from cubake.plan.validation import problems
from cubake.spec import overrides
from cubake.spec.archs import parse_archs
from cubake.spec.project import Project, has_cuda_sources, read_project
from cubake.spec.recipe import Settings
from cubake.spec.workspace import Workspace


class Resolver:
    def __init__(self, file: RecipeFile, workspace: Workspace, selection: Selection) -> None:
        self.file = file
        self._workspace = workspace
        self._selection = selection
        self._conditions = [override.when.by_axis() for override in file.recipe.override]
        # Thousands of cells share a handful of these.
        self._settings = cache(self._layered)
        self._read_project = cache(read_project)

    def cells(self) -> list[Cell]:
        return matrix.cells(self.file, self._selection, self._workspace.catalog, self._defaults())

    def settings(self, cell: Cell) -> Settings:
        return self._settings(self._overrides(cell))

    def job(self, cell: Cell) -> Job:
        settings, catalog = self.settings(cell), self._workspace.catalog
        toolchain, framework = cell.toolchain, cell.framework
        project = self._project(settings)
        stable = settings.wheel.stable_abi and framework and framework.name == "torch"
        job = Job(
            recipe=self.file,
            cell=cell,
            settings=settings,
            catalog=catalog,
            archs=parse_archs(settings.build.archs or toolchain.facts.default_archs)
            if toolchain.is_gpu
            else (),
            abi=settings.wheel.abi or ("abi3" if stable else project.abi),
            name=None,
            version=None,
            date=self._selection.date,
            framework_build=framework_build(toolchain, framework, catalog) if framework else None,
        )
        if found := list(problems(job)):
            raise InputErrors(
                [InputError(str(m), m.hint, self._locate(cell, key)) for key, m in found]
            )
        if framework and (index := self._workspace.settings.index.get(framework.name)):
            build = replace(job, cell=replace(cell, toolchain=job.framework_build or toolchain))
            job = replace(job, index=build.fill(index))
        return identify(job, project.name, project.version, self._folder(settings))

    def _defaults(self) -> dict[str, str]:
        settings, base = self._settings(()), self._workspace.catalog.base
        folder = self._folder(settings)
        named = "toolchain" in self._selection.axes and not self.file.recipe.matrix
        gpu = (
            settings.build.archs
            or settings.build.libraries
            or (not named and folder and has_cuda_sources(folder))
        )
        return {
            "toolchain": base.default_toolchain if gpu else "cpu",
            "python": base.default_python,
        }

    def _overrides(self, cell: Cell) -> tuple[int, ...]:
        return tuple(number for number, when in enumerate(self._conditions) if cell.fits(when))

    def _layered(self, numbers: tuple[int, ...]) -> Settings:
        recipe = self.file.recipe
        layers = [recipe, *(recipe.override[n] for n in numbers), self._selection.assigned]
        settings = overrides.resolve(layers)
        if not self._project(settings).is_python:
            raise InputError(
                "has neither a pyproject.toml nor a setup.py",
                "point source.path at the project",
                Location(self._folder(settings) or self.file.folder),
            )
        return settings.model_copy(update={"outputs": settings.outputs or ("wheel",)})

    def _folder(self, settings: Settings) -> Path | None:
        """The source, if it can be read without a download."""
        folder = self.file.folder / (settings.source.path or ".")
        return folder if not settings.source.pypi and folder.is_dir() else None

    def _project(self, settings: Settings) -> Project:
        if folder := self._folder(settings):
            return self._read_project(folder)
        name, _, version = (settings.source.pypi or "").partition("==")
        return Project(is_python=True, name=name or None, version=version or None)

    def _locate(self, cell: Cell, key: tuple[str, ...]) -> Location:
        """Where the job's value of `key` was last set."""
        if _sets(self._selection.assigned, key):
            return Location("--set", key=".".join(key))
        for number in reversed(self._overrides(cell)):
            override = self.file.recipe.override[number]
            if _sets(override.append, key):
                return self.file.document.locate("override", number, "append", *key)
            if _sets(override, key):
                return self.file.document.locate("override", number, *key)
        return self.file.document.locate(*key)


def _sets(layer: Settings, key: tuple[str, ...]) -> bool:
    data = layer.model_dump(exclude_unset=True)
    for part in key:
        if part not in data:
            return False
        data = data[part]
    return True
