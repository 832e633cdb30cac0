"""All that `cubake build` does around its jobs' compiles, at 100 and at 1,000 jobs."""

import json

from benchmarks.measuring import Sample, Side, interleave, require
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import ROOT, Cubake, Workbench

_RECIPE = """schema = 1

[matrix]
toolchain = ["cpu"]
python = ["3.12"]
axis.flavor = FLAVORS

[wheel]
name = "{name}-{axis.flavor}"
"""


def run(bench: Workbench) -> Result:
    counts = (1, 3, 30) if bench.tiny else (1, 100, 1000)
    one, few, many = timings = interleave([_side(bench, jobs) for jobs in counts], bench.runs or 1)
    # Start-up is taken off, since it would flatter the larger run.
    each = [
        1000 * (timing.median - one.median) / (jobs - 1)
        for timing, jobs in zip((few, many), counts[1:], strict=True)
    ]
    figures = [
        Figure("ten times the jobs: time", many.median / few.median, Target("<=", 10)),
        Figure(f"each further job, of {few.name}", each[0], unit=" ms"),
        Figure(f"each further job, of {many.name}", each[1], unit=" ms"),
    ]
    return Result("Scheduling trivial jobs", timings, figures)


def _side(bench: Workbench, jobs: int) -> Side:
    cubake, project = Cubake(bench), bench.copy(ROOT / "tests/projects/scripted")

    def build(count: int, *options: str) -> Sample:
        flavors = json.dumps([f"f{number}" for number in range(count)])
        (project / "recipe.toml").write_text(_RECIPE.replace("FLAVORS", flavors))
        cubake.forget_objects()
        options = (str(bench.folder()), *options)
        sample = cubake.script(project, ROOT / "benchmarks/trivial.py", *options)
        statuses = [job["status"] for job in json.loads(sample.stdout)["jobs"]]
        require(statuses == ["built"] * count, f"not all of {count} jobs were built")
        return sample

    build(1)  # it warms up, and its pins serve every flavor
    return Side(f"{jobs:,} job{'s' * (jobs > 1)}", lambda: build(jobs, "--locked"))
