"""causal-conv1d for three Pythons against one. It is slow, so it runs only on request."""

from benchmarks.measuring import Sample, Side, interleave, say
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import ROOT, Cubake, Workbench

_PYTHONS = ("3.11", "3.12", "3.13")
_KERNELS = 3


def run(bench: Workbench) -> Result:
    cubake, project = Cubake(bench), bench.copy(ROOT / "recipes/causal-conv1d")
    matrix = ["--set", f"matrix.python={','.join(_PYTHONS)}"]
    say("  fetching")
    cubake.run(project, "fetch", *matrix)

    def build(*pythons: str) -> Sample:
        cubake.forget_all()
        chosen, jobs = [*matrix, "--python", ",".join(pythons)], len(pythons)
        return cubake.build(project, *chosen, jobs=jobs, compiles=_KERNELS + jobs).sample

    sides = [
        Side("cubake, 1 Python", lambda: build("3.12"), slow=True),
        Side("cubake, 3 Pythons", lambda: build(*_PYTHONS), slow=True),
    ]
    one, three = timings = interleave(sides, bench.runs)
    figure = Figure("3 Pythons: time against 1", three.median / one.median, Target("<=", 1.5))
    return Result("causal-conv1d, one architecture, nothing cached", timings, [figure])
