"""The environments that recipes share, which the locks under `toolchains/` pin."""

import threading
from collections.abc import Iterable
from pathlib import Path

from cubake import files, host
from cubake.envs import conda
from cubake.envs.lockfile import LockFile, Mode, Solver
from cubake.envs.pins import Pins
from cubake.envs.pypi import Uv
from cubake.journal import Journal
from cubake.spec.catalog import Toolchain
from cubake.spec.lock import Request
from cubake.spec.names import SUBDIRS
from cubake.spec.workspace import Workspace
from cubake.store.cache import Cache


class SharedLocks:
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

    def base(self, journal: Journal) -> dict[str, Pins]:
        self._base = self._base or self._find_base(journal)
        return dict(self._base)

    def on_demand(self, name: str, journal: Journal) -> Pins:
        catalog = self._workspace.catalog
        return self._conda(
            catalog.base_lock, name, catalog.base.on_demand[name], host.machine(), journal
        )

    def programs(self, name: str, journal: Journal) -> Path:
        """An on-demand environment, installed to run outside a sandbox."""
        return conda.environment(self.on_demand(name, journal), None, self._cache, journal)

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
        specs, name = list(toolchain.facts.packages), toolchain.name
        if compilers_only and toolchain.compilers != specs:
            specs, name = toolchain.compilers, f"{name}-compilers"
        return self._conda(toolchain.lock, name, specs, platform, journal)

    def cross_toolchain(self, toolchain: Toolchain, target: str, journal: Journal) -> Pins:
        specs = [
            spec.replace("{subdir}", SUBDIRS[target]) for spec in toolchain.facts.cross_packages
        ]
        name = f"{toolchain.name}-for-{target}"
        return self._conda(toolchain.lock, name, specs, host.machine(), journal)

    def target_system(self, platform: str, journal: Journal) -> Pins:
        catalog = self._workspace.catalog
        specs = catalog.base.target_system
        return self._conda(catalog.base_lock, "target-system", specs, platform, journal)

    def headers(self, toolchain: Toolchain, platform: str, journal: Journal) -> Pins:
        wanted = (toolchain.facts.headers.pypi,) if toolchain.facts.headers else ()
        python = self._workspace.catalog.base.default_python
        request = Request(kind="pypi", platform=platform, python=python, requires=wanted)
        uv = Uv(self._cache, journal)
        return self._shared(toolchain.lock, "headers", request, lambda old: uv.solve(request, old))

    def _find_base(self, journal: Journal) -> dict[str, Pins]:
        catalog, machine = self._workspace.catalog, host.machine()
        pins = {
            name: self._conda(catalog.base_lock, name, specs, machine, journal)
            for name, specs in catalog.base.conda.items()
        }
        python = ".".join(pins["tools"].versions["python"].split(".")[:2])
        request = Request(
            kind="pypi", platform=machine, python=python, requires=tidy(catalog.base.pypi)
        )
        uv = Uv(self._cache, journal)
        drivers = self._shared(
            catalog.base_lock, "drivers", request, lambda old: uv.solve(request, old)
        )
        return pins | {"drivers": drivers}

    def _conda(
        self, path: Path, name: str, specs: Iterable[str], platform: str, journal: Journal
    ) -> Pins:
        requires = tidy(spec.replace("{subdir}", SUBDIRS[platform]) for spec in specs)
        request = Request(kind="conda", platform=platform, requires=requires)
        return self._shared(
            path, name, request, lambda old: conda.solve(request, old, self._cache, journal)
        )

    def _shared(self, path: Path, name: str, request: Request, solve: Solver) -> Pins:
        """From a toolchain's lock. One that is not this workspace's is added to in the cache."""
        lock = self._file(path, self._shared_mode)
        ours = path.parent.resolve().is_relative_to((self._workspace.root / "toolchains").resolve())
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


def tidy(requires: Iterable[str]) -> tuple[str, ...]:
    """One spelling of a request, so that it finds its entry in a lock."""
    return tuple(sorted({text.strip() for text in requires}))
