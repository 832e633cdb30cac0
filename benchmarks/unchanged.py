"""A second build of 24 jobs when nothing has changed, against one bare CMake build."""

from benchmarks.measuring import Sample, Side, interleave, say, warm_up
from benchmarks.peers import Peers
from benchmarks.report import Figure, Result, Target
from benchmarks.wheels import PYTHONS, shrink
from benchmarks.workbench import Cubake, Workbench


def run(bench: Workbench) -> Result:
    peers, cubake = Peers(bench), Cubake(bench)
    project, library = bench.copy("wheel"), bench.copy("library")
    shrink(project)
    flavors = list("a" if bench.tiny else "abcdef")
    jobs = len(flavors) * len(PYTHONS)
    recipe = project / "recipe.toml"
    text = recipe.read_text().replace("[matrix]", f"[matrix]\naxis.flavor = {flavors}")
    recipe.write_text(text + '\n[wheel]\nname = "{name}-{axis.flavor}"\n')
    say(f"  building {jobs} jobs")
    cubake.build(project, jobs=jobs)

    def again() -> Sample:
        return cubake.build(project, jobs=jobs, status="cached").sample

    sides = [
        Side(f"cubake, {jobs} jobs", again),
        Side("bare CMake and Ninja, the small library", lambda: peers.bare(library)),
    ]
    warm_up(sides)
    ours, bare = timings = interleave(sides, bench.runs)
    figure = Figure("time against bare", ours.median / bare.median, Target("<=", 0.2))
    return Result("Nothing changed", timings, [figure])
