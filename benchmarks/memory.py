"""Eight compiles of 1 GB each, on eight cores and within a budget of 3 GB."""

from benchmarks.measuring import MB, Sample, Side, interleave, require
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import Cubake, Workbench
from cubake import host

_COMPILES = 8
_BUDGET = 3 * 1024


def run(bench: Workbench) -> Result:
    require(host.memory() > 10 * 1024 * MB, "the control run needs a machine with over 10 GB")
    cubake, project = Cubake(bench), bench.copy("hungry")
    cubake.run(project, "fetch")  # a build as the warm-up would teach it the memory

    def build(budget: str) -> Sample:
        options = ["--jobs", str(_COMPILES), "--memory", budget, "--no-cache"]
        return cubake.build(project, *options, compiles=_COMPILES, whole_tree=True).sample

    sides = [
        Side("3 GB, memory guessed", lambda: build("3G")),
        Side("3 GB, memory learned", lambda: build("3G")),
        Side("20 GB, as a control", lambda: build("20G")),
    ]
    timings = interleave(sides, 1)  # only a first run has to guess
    targets = [Target("<=", _BUDGET), Target("<=", _BUDGET), Target(">", _BUDGET)]
    figures = [
        Figure(f"{timing.name}: peak of all processes", timing.peak / MB, target, unit=" MB")
        for timing, target in zip(timings, targets, strict=True)
    ]
    return Result("8 compiles of 1 GB each", timings, figures)
