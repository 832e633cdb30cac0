"""`cubake plan` at 1,000 and at 10,000 jobs."""

import json

from benchmarks.measuring import MB, Sample, Side, interleave, require, warm_up
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import Cubake, Workbench

_RECIPE = """schema = 1

[matrix]
toolchain = ["cuda12.8", "cuda13.0"]
python = ["3.10", "3.11", "3.12", "3.13", "3.14"]
axis.flavor = FLAVORS

[wheel]
name = "{name}-{axis.flavor}"

[[override]]
when = { toolchain = "cuda13.*" }
build.archs = ["80", "90", "120+ptx"]
"""
_JOBS_PER_FLAVOR = 10


def run(bench: Workbench) -> Result:
    fewest = 100 if bench.tiny else 1000
    sides = [_side(bench, jobs) for jobs in (fewest, 10 * fewest)]
    warm_up(sides[:1])
    few, many = timings = interleave(sides, bench.runs)
    figures = [
        Figure("ten times the jobs: time", many.median / few.median, Target("<=", 10)),
        Figure("ten times the jobs: memory", many.peak / few.peak, Target("<=", 10)),
        Figure(f"peak at {few.name}", few.peak / MB, Target("<", 200), unit=" MB"),
        Figure(f"peak at {many.name}", many.peak / MB, Target("<", 200), unit=" MB"),
    ]
    return Result("Planning", timings, figures)


def _side(bench: Workbench, jobs: int) -> Side:
    cubake, project = Cubake(bench), bench.copy("wheel")
    flavors = [f"f{number}" for number in range(jobs // _JOBS_PER_FLAVOR)]
    (project / "recipe.toml").write_text(_RECIPE.replace("FLAVORS", json.dumps(flavors)))

    def plan() -> Sample:
        sample = cubake.run(project, "plan", "--json")
        planned = len(json.loads(sample.stdout)["jobs"])
        require(planned == jobs, f"the plan has {planned} jobs, not {jobs}")
        return sample

    return Side(f"{jobs:,} jobs", plan)
