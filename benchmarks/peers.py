"""The tools that cubake is compared with, from the environments of `peers.lock`."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from benchmarks.measuring import Sample, measure, require
from benchmarks.workbench import ROOT, Workbench
from cubake import files, host
from cubake.envs import conda
from cubake.envs.lock_file import LockFile, LockMode
from cubake.envs.sdists import PythonPackages
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.log import JobLog, Reporter
from cubake.network.conda_config import channel_address, network_variables
from cubake.sandbox.sdist_build import SdistBuild
from cubake.spec.lock import EnvSpec
from cubake.spec.workspace import load_workspace

_TOOLCHAIN = "cuda13.0"
_TRIPLE = "x86_64-conda-linux-gnu"


class Peers:
    """Each build starts in an empty folder, and finds its packages in a cache that is kept."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._log = JobLog("peers", Reporter())
        self._lock = LockFile(ROOT / "benchmarks/peers.lock", bench.usual, LockMode.ADD_MISSING)
        workspace = load_workspace(ROOT)
        locks = ToolchainLocks(workspace, bench.usual, LockMode.LOCKED)
        toolchain = workspace.catalog.toolchains[_TOOLCHAIN]
        self._toolchain = locks.toolchain(toolchain, "x86_64", self._log)
        self._versions = locks.base(self._log)["tools"].versions | self._toolchain.versions

    def bare(self, project: Path) -> Sample:
        """CMake and Ninja alone: they install the library, and make no package."""
        work = self._bench.folder()
        files.remove(project / "build")
        env = self.compiling | {"PREFIX": str(work)}
        sample = measure(["bash", "peers/build.sh"], project, env)
        files.remove(project / "build")
        require(any(work.glob("lib/*.a")), "CMake installed no library")
        return sample

    def rattler_build(self, project: Path) -> Sample:
        prefix, work = self._prefix("rattler-build", "rattler-build"), self._bench.folder()
        command: list[str | Path] = ["rattler-build", "build", "--recipe", "peers/recipe.yaml"]
        command += ["-m", self._variant, "-c", channel_address(), "--test", "skip"]
        env = self._env(prefix) | {"RATTLER_CACHE_DIR": str(self._bench.kept("rattler"))}
        return self._packaged(measure([*command, "--output-dir", work], project, env), work)

    def conda_build(self, project: Path) -> Sample:
        prefix = self._prefix("conda-build", "conda-build 26.*", "python 3.12.*")
        work = self._bench.folder()
        command: list[str | Path] = ["conda-build", "peers/meta.yaml", "-m", self._variant]
        command += ["--override-channels", "-c", channel_address()]
        command += ["--no-test", "--no-anaconda-upload", "--croot", work]
        env = self._env(prefix) | {
            "CONDA_PKGS_DIRS": str(self._bench.kept("conda")),
            "CONDA_LOCAL_REPODATA_TTL": "86400",  # or it asks the server again for each solve
            "CONDA_REGISTER_ENVS": "false",
        }
        return self._packaged(measure(command, project, env), work)

    def wheel_loop(self, project: Path, pythons: Sequence[str], archs: str) -> Sample:
        """What cibuildwheel runs for each Python, less the container and the installs."""
        work, steps = self._bench.folder(), []
        auditwheel = self._prefix("auditwheel", "auditwheel", "patchelf", "python 3.12.*")
        repair: list[str | Path] = ["auditwheel", "repair", "--plat", "manylinux_2_28_x86_64"]
        for version in pythons:
            python = self.python(version)
            build: list[str | Path] = [python, "-m", "build", "--wheel", "--no-isolation"]
            env = self.compiling | {"CUDAARCHS": archs}
            steps.append(measure([*build, "--outdir", work / version], project, env))
            wheels = (work / version).glob("*.whl")
            steps.append(measure([*repair, "-w", work, *wheels], project, self._env(auditwheel)))
        require(len(list(work.glob("*.whl"))) == len(pythons), "the loop left a wheel out")
        return Sample(sum(step.seconds for step in steps), max(step.peak for step in steps))

    def python(self, version: str) -> Path:
        abi = f"python_abi {version}.* *_cp{version.replace('.', '')}"
        specs = [f"python {version}.*", abi, "python-build", "scikit-build-core"]
        return self._prefix(f"python{version}", *specs) / "bin/python"

    def ccache(self) -> Path:
        return self._prefix("ccache", f"ccache =={self._versions['ccache']}") / "bin/ccache"

    def sccache(self) -> Path:
        folder, uv = (
            self._bench.folder(),
            PythonPackages(self._bench.usual, self._log, None, SdistBuild),
        )
        request = EnvSpec(
            kind="pypi", platform="x86_64", python="3.12", requires=("sccache==0.16.*",)
        )
        pins = self._lock.pins("sccache", request, lambda old: uv.solve(request, old))
        uv.install(pins, ["--python", self.python("3.12"), "--target", folder])
        return folder / "bin/sccache"

    @cached_property
    def compiling(self) -> dict[str, str]:
        specs = [f"{name} =={version}" for name, version in self._toolchain.versions.items()]
        specs += [f"{name} =={self._versions[name]}" for name in ("cmake", "ninja")]
        prefix = self._prefix("compilers", *specs)
        return self._env(prefix) | {
            "CC": f"{prefix}/bin/{_TRIPLE}-gcc",
            "CXX": f"{prefix}/bin/{_TRIPLE}-g++",
            "CUDACXX": f"{prefix}/bin/nvcc",
            "CUDAHOSTCXX": f"{prefix}/bin/{_TRIPLE}-g++",
            "CMAKE_BUILD_PARALLEL_LEVEL": str(host.cores()),
        }

    @cached_property
    def _variant(self) -> Path:
        """cubake's own compilers, in conda-forge's terms."""
        variant = {
            "cuda_compiler": "cuda-nvcc",
            "cuda_compiler_version": self._versions["cuda-nvcc-impl"],
            "cxx_compiler": "gxx",
            "cxx_compiler_version": self._versions["gxx_impl_linux-64"],
            "c_stdlib": "sysroot",
            "c_stdlib_version": self._versions["sysroot_linux-64"],
            "cmake": self._versions["cmake"],
            "ninja": self._versions["ninja"],
        }
        path = self._bench.folder() / "variant.yaml"
        path.write_text("".join(f"{k}:\n  - {json.dumps(v)}\n" for k, v in variant.items()))
        return path

    def _env(self, prefix: Path) -> dict[str, str]:
        return network_variables() | {
            "PATH": f"{prefix}/bin:/usr/bin:/bin",
            "HOME": str(self._bench.kept("home")),
            "LC_ALL": "C.UTF-8",
            "CPU_COUNT": str(host.cores()),
        }

    def _prefix(self, name: str, *specs: str) -> Path:
        cache, log = self._bench.usual, self._log
        request = EnvSpec(kind="conda", platform="x86_64", requires=tuple(sorted(specs)))
        pins = self._lock.pins(name, request, lambda old: conda.solve(request, old, cache, log))
        return conda.environment(pins, None, cache, log)

    def _packaged(self, sample: Sample, work: Path) -> Sample:
        require(any(work.glob("linux-64/*.conda")), "the peer made no package")
        files.remove(work)
        return sample
