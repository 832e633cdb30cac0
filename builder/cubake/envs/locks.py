"""Which environments a job needs, and which lock pins each."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cubake import files, host
from cubake.envs import conda
from cubake.envs.lockfile import LockFile, Mode, Solver
from cubake.envs.pins import Pins
from cubake.envs.pypi import FrameworkIndex, Uv
from cubake.journal import Journal
from cubake.plan import images, requirements
from cubake.plan.job import Job
from cubake.plan.recipes import RecipeFile
from cubake.spec.catalog import Toolchain
from cubake.spec.lock import Asked, Request
from cubake.spec.names import SUBDIRS
from cubake.spec.project import Project
from cubake.spec.recipe import Stage
from cubake.spec.workspace import Workspace
from cubake.store.cache import Cache


@dataclass(frozen=True)
class JobPins:
    base: dict[str, Pins]
    """What all toolchains share: the names of `base.toml`, and `drivers` for its PyPI part.
    With what only some jobs need: `headers`, and a cross build's `target…`."""
    toolchain: Pins
    """With the recipe's own conda packages."""
    python: Pins
    """This and the next two are empty for a job with no Python."""
    build: Pins
    check: Pins

    def digests(self) -> dict[str, str]:
        own = {
            "toolchain": self.toolchain,
            "python": self.python,
            "build": self.build,
            "check": self.check,
        }
        return {name: pins.digest for name, pins in (self.base | own).items()}


class Locks:
    def __init__(
        self, workspace: Workspace, cache: Cache, mode: Mode, *, renew_shared: bool = False
    ) -> None:
        self._workspace = workspace
        self._cache = cache
        self._mode = mode
        # Updating one recipe must not move the toolchains that others stand on.
        self._shared_mode = mode if renew_shared or mode is Mode.LOCKED else Mode.COMPLETE
        self._files: dict[Path, LockFile] = {}
        self._base: dict[str, Pins] = {}
        self._mutex = threading.Lock()

    @property
    def changed(self) -> list[Path]:
        return [path for path, file in self._files.items() if file.changed]

    def of_recipe(self, recipe: RecipeFile) -> LockFile:
        return self._file(recipe.lock or self._in_cache(Path(recipe.document.origin)), self._mode)

    def file_of(self, job: Job) -> LockFile:
        """What depends on this machine's installations stays out of the recipe's own lock."""
        if job.toolkit or job.installed_framework:
            path = self._in_cache(Path(job.recipe.document.origin)).with_suffix(".installed.lock")
            return self._file(path, Mode.COMPLETE, self.of_recipe(job.recipe))
        return self.of_recipe(job.recipe)

    def of_job(
        self, job: Job, project: Project, inherited: Iterable[str], journal: Journal
    ) -> JobPins:
        """`inherited` is what the wheels of the jobs that it needs require."""
        lock, settings, platform = self.file_of(job), job.settings, job.cell.platform
        base, nothing = (
            self.base(journal),
            Pins(Request(kind="pypi", platform=platform, requires=()), {}),
        )
        if "image" in job.outputs:
            base["images"] = self.on_demand("images", journal)
        if not images.compiles(job):
            return JobPins(base, nothing, nothing, nothing, nothing)
        toolchain = self._with_extras(job, lock, journal)
        if settings.conda.recipe:
            base["conda-build"] = self.on_demand("conda-build", journal)
        if job.cell.toolchain.facts.headers and not job.toolkit:
            base["headers"] = self.headers(job.cell.toolchain, platform, journal)
        if job.cell.is_cross:
            base |= self._for_target(job, lock, journal)
        python = job.cell.python
        if python is None or settings.conda.recipe:
            return JobPins(base, toolchain, nothing, nothing, nothing)
        asked = lock.asked(job.cell.name) or Asked()
        inherited = list(inherited)

        def pypi(role: str, platform: str, *requires: str) -> Pins:
            return self._pypi(job, role, platform, [*inherited, *requires], journal)

        return JobPins(
            base,
            toolchain,
            python=self.python(python, job.cell.build_platform, journal),
            build=pypi(
                "cross-build" if job.cell.is_cross else "build",
                job.cell.build_platform,
                *project.build_requires,
                *requirements.undeclared_imports(job, project),
                *asked.build,
                *map(job.fill, settings.build.pypi),
            ),
            check=pypi(
                "check",
                platform,
                *self.run_requirements(job, project),
                *map(job.fill, settings.check.requires),
            ),
        )

    def of_stage(
        self,
        job: Job,
        stage: Stage,
        project: Project,
        inherited: Iterable[str],
        journal: Journal,
        *,
        on_gpu: bool,
    ) -> Pins:
        own = requirements.of_stage(job, stage, on_gpu=on_gpu)
        differs = own != requirements.of_stage(job, stage, on_gpu=False)
        requires = [*inherited, *self.run_requirements(job, project), *own]
        role = f"test-{stage.name}" + " gpu" * differs
        return self._pypi(job, role, job.cell.platform, requires, journal)

    def _pypi(
        self, job: Job, role: str, platform: str, requires: Iterable[str], journal: Journal
    ) -> Pins:
        index, framework = framework_index(job), requirements.framework_to_build_with(job)
        request = Request(
            kind="pypi",
            platform=platform,
            python=job.cell.python or "",
            index=index.name if index else "",
            requires=_tidy(requirements.from_index(job, [*framework, *requires])),
        )
        uv, user = Uv(self._cache, journal, index), f"{job.cell.name} {role}"
        return self.file_of(job).pins(user, request, lambda old: uv.solve(request, old))

    def run_requirements(self, job: Job, project: Project) -> list[str]:
        """All that the job's wheel may turn out to require, but for the framework."""
        asked = self.file_of(job).asked(job.cell.name) or Asked()
        added = map(job.fill, job.settings.wheel.requires)
        return [
            *(project.dependencies or ()),
            *asked.run,
            *requirements.possible_runtime(job),
            *added,
        ]

    def on_demand(self, name: str, journal: Journal) -> Pins:
        catalog = self._workspace.catalog
        return self._conda(
            catalog.base_lock, name, catalog.base.on_demand[name], host.machine(), journal
        )

    def programs(self, name: str, journal: Journal) -> Path:
        """An on-demand environment, installed to run outside a sandbox."""
        return conda.environment(self.on_demand(name, journal), None, self._cache, journal)

    def base(self, journal: Journal) -> dict[str, Pins]:
        self._base = self._base or self._find_base(journal)
        return dict(self._base)

    def _find_base(self, journal: Journal) -> dict[str, Pins]:
        catalog, machine = self._workspace.catalog, host.machine()
        pins = {
            name: self._conda(catalog.base_lock, name, specs, machine, journal)
            for name, specs in catalog.base.conda.items()
        }
        python = ".".join(pins["tools"].versions["python"].split(".")[:2])
        request = Request(
            kind="pypi", platform=machine, python=python, requires=_tidy(catalog.base.pypi)
        )
        uv = Uv(self._cache, journal)
        drivers = self._shared(
            catalog.base_lock, "drivers", request, lambda old: uv.solve(request, old)
        )
        return pins | {"drivers": drivers}

    def python(self, version: str, platform: str, journal: Journal) -> Pins:
        # From 3.13 a free-threaded build has the same version; this picks the usual one.
        specs = [f"python {version}.*", f"python_abi {version}.* *_cp{version.replace('.', '')}"]
        specs.append("libstdcxx <0")  # one beside Python would hide a wheel's need of a new one
        return self._conda(
            self._workspace.catalog.base_lock, f"python{version}", specs, platform, journal
        )

    def toolchain(
        self, toolchain: Toolchain, platform: str, journal: Journal, *, compilers_only: bool = False
    ) -> Pins:
        path, specs, name = (
            toolchain.file.with_suffix(".lock"),
            list(toolchain.facts.packages),
            toolchain.name,
        )
        if compilers_only and toolchain.compilers != specs:
            specs, name = toolchain.compilers, f"{name}-compilers"
        return self._conda(path, name, specs, platform, journal)

    def cross_toolchain(self, toolchain: Toolchain, target: str, journal: Journal) -> Pins:
        specs = [
            spec.replace("{subdir}", SUBDIRS[target]) for spec in toolchain.facts.cross_packages
        ]
        path, name = toolchain.file.with_suffix(".lock"), f"{toolchain.name}-for-{target}"
        return self._conda(path, name, specs, host.machine(), journal)

    def target_system(self, platform: str, journal: Journal) -> Pins:
        catalog = self._workspace.catalog
        specs = catalog.base.target_system
        return self._conda(catalog.base_lock, "target-system", specs, platform, journal)

    def headers(self, toolchain: Toolchain, platform: str, journal: Journal) -> Pins:
        wanted = (toolchain.facts.headers.pypi,) if toolchain.facts.headers else ()
        python = self._workspace.catalog.base.default_python
        request = Request(kind="pypi", platform=platform, python=python, requires=wanted)
        uv, path = Uv(self._cache, journal), toolchain.file.with_suffix(".lock")
        return self._shared(path, "headers", request, lambda old: uv.solve(request, old))

    def _for_target(self, job: Job, lock: LockFile, journal: Journal) -> dict[str, Pins]:
        """What a cross build compiles against, and what its check runs on."""
        platform = job.cell.platform
        pins = {"target-system": self.target_system(platform, journal)}
        if job.cell.python:
            pins["target-python"] = self.python(job.cell.python, platform, journal)
        if specs := _tidy(requirements.conda_to_build_with(job)):
            request = Request(kind="conda", platform=platform, requires=specs)
            pins["target"] = lock.pins(
                f"{job.cell.name} target",
                request,
                lambda old: conda.solve(request, old, self._cache, journal),
            )
        return pins

    def _with_extras(self, job: Job, lock: LockFile, journal: Journal) -> Pins:
        if job.cell.is_cross:
            return self.cross_toolchain(job.cell.toolchain, job.cell.platform, journal)
        base = self.toolchain(
            job.cell.toolchain, job.cell.platform, journal, compilers_only=bool(job.toolkit)
        )
        specs = _tidy(requirements.conda_to_build_with(job))
        if not specs:
            return base
        request = Request(
            kind="conda", platform=job.cell.platform, base=base.digest, requires=specs
        )
        added = lock.pins(
            f"{job.cell.name} conda",
            request,
            lambda old: conda.solve(request, old, self._cache, journal, base),
        )
        return conda.combine(base, added)

    def _conda(
        self, path: Path, name: str, specs: Iterable[str], platform: str, journal: Journal
    ) -> Pins:
        requires = _tidy(spec.replace("{subdir}", SUBDIRS[platform]) for spec in specs)
        request = Request(kind="conda", platform=platform, requires=requires)
        return self._shared(
            path, name, request, lambda old: conda.solve(request, old, self._cache, journal)
        )

    def _shared(self, path: Path, name: str, request: Request, solve: Solver) -> Pins:
        """From a toolchain's lock. One that is not this workspace's is added to in the cache."""
        lock = self._file(path, self._shared_mode)
        ours = path.parent.is_relative_to((self._workspace.root / "toolchains").resolve())
        if not (ours and self._shared_mode is Mode.UPDATE) and (pins := lock.find(request)):
            return pins
        if not ours:
            lock = self._file(self._in_cache(path), self._shared_mode)
        return lock.pins(f"{name} {request.platform}", request, solve)

    def _in_cache(self, owner: Path) -> Path:
        return self._cache.area("locks") / f"{owner.stem}-{files.digest(owner)[:12]}.lock"

    def _file(self, path: Path, mode: Mode, behind: LockFile | None = None) -> LockFile:
        with self._mutex:
            return self._files.setdefault(path, LockFile(path, self._cache, mode, behind))


def framework_index(job: Job) -> FrameworkIndex | None:
    framework, build = job.cell.framework, job.framework_build
    if framework and job.installed_framework:
        return FrameworkIndex(framework.module, "installed", None, framework.facts.packages)
    if not (framework and build):
        return None
    elsewhere = framework.facts.build_per_toolchain and build.name != framework.release.toolchain
    return (
        FrameworkIndex(framework.module, build.tag, job.index) if job.index or elsewhere else None
    )


def _tidy(requires: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({text.strip() for text in requires}))
