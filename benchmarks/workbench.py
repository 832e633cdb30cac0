"""Copies of the projects, and a cubake whose memory of them can be wiped."""

import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import Sample, measure, require
from cubake import files
from cubake.cache.cache import Cache

ROOT = Path(__file__).resolve().parents[1]
PROJECTS = ROOT / "benchmarks/projects"

_DOWNLOADED = ("conda", "conda-build", "downloads", "envs", "mutex", "repodata", "uv")


@dataclass(frozen=True)
class Workbench:
    usual: Cache
    scratch: Path
    runs: int | None
    tiny: bool

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def copy(self, project: str | Path) -> Path:
        source = PROJECTS / project
        return shutil.copytree(source, self.folder() / source.name)

    def kept(self, name: str) -> Path:
        """For downloads that later runs can use, until `cubake cache prune` takes them."""
        return self.usual.subfolder(f"tmp/benchmarks/{name}")


@dataclass(frozen=True)
class Build:
    sample: Sample
    misses: int
    hashes: list[str]
    """Those of the artifacts."""


class Cubake:
    """It has the user's downloads, but nothing that was compiled before."""

    def __init__(self, bench: Workbench) -> None:
        self._cache, self._output = bench.folder(), bench.folder()
        (self._cache / "CACHEDIR.TAG").touch()
        for area in _DOWNLOADED:
            (self._cache / area).symlink_to(bench.usual.subfolder(area))
        self.env = os.environ | {"CUBAKE_CACHE": str(self._cache)}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(self, cwd: Path, *arguments: str | Path, whole_tree: bool = False) -> Sample:
        command = [sys.executable, "-P", "-m", "cubake", *arguments]
        return measure(command, cwd, self.env, whole_tree=whole_tree)

    def script(self, cwd: Path, script: Path, *arguments: str) -> Sample:
        return measure([sys.executable, "-P", script, *arguments], cwd, self.env)

    def build(
        self,
        project: Path,
        *arguments: str,
        jobs: int = 1,
        status: str = "built",
        compiles: int = 0,
        whole_tree: bool = False,
    ) -> Build:
        """It must end `jobs` jobs with `status`, and really compile at least `compiles` files."""
        options: list[str | Path] = ["--json", "--no-check", "--output", self._output]
        sample = self.run(project, "build", *options, *arguments, whole_tree=whole_tree)
        results = json.loads(sample.stdout)["jobs"]
        statuses = [result["status"] for result in results]
        require(statuses == [status] * jobs, f"wanted {jobs} jobs {status}, but got {statuses}")
        made = {self._output / a["path"] for result in results for a in result["artifacts"]}
        require(sum(path.is_file() for path in made) == jobs, "a job has no artifact of its own")
        misses = sum(result["compiles"]["misses"] for result in results)
        require(misses >= compiles, f"{misses} files were compiled, not {compiles}")
        return Build(sample, misses, sorted(map(files.sha256, made)))

    def shard(self, project: Path, shard: str, *arguments: str) -> float:
        """Compile one shard of one job, and return its compile time."""
        sample = self.run(project, "build", "--json", "--shard", shard, *arguments)
        (result,) = json.loads(sample.stdout)["jobs"]
        return float(result["compile_time"]["spent"])

    def take_objects(self, other: "Cubake") -> None:
        shutil.copytree(other._cache / "objects", self._cache / "objects", dirs_exist_ok=True)

    def logs(self) -> str:
        return "".join(path.read_text() for path in self._output.glob("logs/*.log"))

    def forget_objects(self) -> None:
        """CMake's probes stay, and so does what was learned of times and memory."""
        objects = [path for path in self._cache.glob("objects/*") if path.name != "probes"]
        for path in (self._output, self._cache / "results", *objects):
            files.remove(path)

    def forget_all_but_probes(self) -> None:
        self.forget_objects()
        for path in self._cache.iterdir():
            if path.name not in (*_DOWNLOADED, "CACHEDIR.TAG", "objects"):
                files.remove(path)

    def forget_all(self) -> None:
        self.forget_all_but_probes()
        files.remove(self._cache / "objects")
