"""Gives the folders that a job's sandboxes mount under `/cubake` names that mypy can check."""

from collections.abc import Mapping
from pathlib import Path

from cubake.sandbox.spec import Mount


class _Mounted:
    """An attribute that gives the path of one mount. Reading it too early is a `KeyError`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, paths: "MountPaths", owner: type) -> Path:
        return paths.by_name()[self._name]


class _Optional:
    """An attribute that gives the path of one mount, or None if the job has no such mount."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, paths: "MountPaths", owner: type) -> Path | None:
        return paths.by_name().get(self._name)


class MountPaths:
    """The usual mounts as attributes. A subclass says which side of each mount they give.

    The quoted names are folders under `/cubake`. They reach compiled files, so they cannot change.
    """

    tools = _Mounted("tools")
    home = _Mounted("home")
    tmp = _Mounted("tmp")
    source = _Mounted("src")
    recipe = _Mounted("recipe")
    build = _Mounted("build")
    out = _Mounted("out")
    prefix = _Mounted("prefix")
    """Where a CMake project installs itself, or where a check installs a conda package."""
    toolchain = _Mounted("toolchain")
    toolkit = _Mounted("toolkit")
    """The CUDA or ROCm that `--toolkit` names."""
    python = _Mounted("python")
    venv = _Mounted("venv")
    build_tools = _Mounted("drivers")
    """The Python packages `build` and `auditwheel`."""
    shims = _Mounted("kit")
    """The scripts that a project takes for its compilers, and the wrapper that they start."""
    sockets = _Mounted("sockets")
    """The sockets of the compile server and of the cache proxy."""
    baseline_libstdcxx = _Mounted("old-runtime")
    linker_scripts = _Mounted("runtime")
    target_system = _Mounted("target-system")
    target_python = _Mounted("target-python")
    work = _Mounted("work")
    """The working directory of checks and test stages."""
    suite = _Mounted("suite")
    cache = _Mounted("cache")
    """A test target's cache folder, which lasts from one run to the next."""
    dependencies = _Optional("needs")
    """The conda packages of the job's dependencies, installed."""
    headers = _Optional("headers")
    object_cache = _Optional("objects")

    def by_name(self) -> dict[str, Path]:
        raise NotImplementedError

    def mounted(self, *names: str) -> list[Path]:
        """Return the paths of those mounts among `names` that exist, in that order."""
        paths = self.by_name()
        return [paths[name] for name in names if name in paths]


class HostPaths(MountPaths):
    """The paths that a sandbox's mounts have on the host, where cubake reads and writes them."""

    def __init__(self, mounts: Mapping[str, Mount]) -> None:
        self._mounts = mounts

    def by_name(self) -> dict[str, Path]:
        return {name: mount.host for name, mount in self._mounts.items()}
