"""Builds a torch extension with `python -m build`, as a release script does, with no cubake."""

import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.kernels import ARCHS
from benchmarks.measuring import Sample, measure, require
from benchmarks.peers import Peers
from benchmarks.workbench import Workbench
from cubake import files, host
from cubake.build.options import BuildOptions
from cubake.build.resolve import InputResolver
from cubake.build.sandboxes import install_environments
from cubake.build.services import open_services
from cubake.cli.selectors import planned
from cubake.envs.lock_file import LockMode
from cubake.log import JobLog, Reporter
from cubake.sandbox.build_sandbox import framework_site


class TorchLoop:
    """Each job gets cubake's compilers and the very packages that cubake builds it with."""

    def __init__(self, bench: Workbench, project: Path) -> None:
        self._bench, self._project, self._peers = bench, project, Peers(bench)
        self._services = open_services(BuildOptions())
        plan, workspace = planned([str(project)], None)
        resolver = InputResolver(workspace, self._services, LockMode.LOCKED)
        self._sites = {}
        for job in plan.jobs:
            log = JobLog(job.id, Reporter())
            sandbox = install_environments(resolver.resolve_inputs(job, log), self._services, log)
            self._sites[job.cell.axes["framework"], job.cell.python] = framework_site(sandbox, job)
            files.remove(sandbox.scratch)
        self._cuda = bench.folder()
        prefix = Path(self._peers.compiling["CUDACXX"]).parents[1]
        toolkit = prefix / "targets/x86_64-linux"
        links = {"bin": prefix / "bin", "include": toolkit / "include", "lib64": toolkit / "lib"}
        for name, target in links.items():
            (self._cuda / name).symlink_to(target)

    def warm_up(self, torch: str, python: str) -> None:
        """Write the bytecode that an installed torch would have."""
        self._run(torch, python, ["-c", "import torch.utils.cpp_extension, build"], {})

    def build(
        self, torch: str, python: str, cache: dict[str, str], *, clean: bool = True
    ) -> Sample:
        """Build one wheel. `cache` is what `compile_cache` gave."""
        if clean:
            files.remove(self._project / "build")
        out = self._bench.folder()
        command = ["-m", "build", "--wheel", "--no-isolation", "--outdir", str(out)]
        sample = self._run(torch, python, command, cache)
        require(any(out.glob("*.whl")), "the loop made no wheel")
        return sample

    @contextmanager
    def compile_cache(self, name: str) -> Iterator[dict[str, str]]:
        """Yield the variables that put an empty `ccache` or `sccache` ahead of both compilers."""
        folder, compilers = self._bench.folder(), self._peers.compiling
        program = self._peers.ccache() if name == "ccache" else self._peers.sccache()
        (script := folder / "g++").write_text(
            f'#!/bin/sh\nexec {shlex.join([str(program), compilers["CXX"]])} "$@"\n'
        )
        script.chmod(0o755)
        variables = {
            "CXX": str(script),
            "PYTORCH_NVCC": f"{program} {compilers['CUDACXX']}",
            f"{name.upper()}_DIR": str(folder / "objects"),
            "SCCACHE_SERVER_UDS": f"\\x00cubake-bench-{folder.name}",
        }
        try:
            yield variables
        finally:
            if name == "sccache":
                subprocess.run([program, "--stop-server"], env=variables, capture_output=True)

    def _run(self, torch: str, python: str, arguments: list[str], more: dict[str, str]) -> Sample:
        env = self._peers.compiling | {
            "PYTHONPATH": str(self._sites[torch, python]),
            "PYTHONPYCACHEPREFIX": str(self._bench.scratch / "pycache"),
            "CUDA_HOME": str(self._cuda),
            "TORCH_CUDA_ARCH_LIST": ";".join(f"{arch[:-1]}.{arch[-1]}" for arch in ARCHS),
            "TORCH_NO_COMPILER_WRAPPER": "1",
            "MAX_JOBS": str(host.cores()),
        }
        return measure([self._peers.python(python), *arguments], self._project, env | more)
