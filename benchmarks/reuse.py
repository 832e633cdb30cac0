"""What the compile cache saves of one job after a change, against the same job with no cache."""

from benchmarks.kernels import PYTHONS, TORCHES, copy_kernels, one_job
from benchmarks.measuring import Timing, require, say
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import Build, Cubake, Workbench


def run(bench: Workbench) -> Result:
    cubake, timings, figures = Cubake(bench), [], []
    heavy, light = copy_kernels(bench, without="light"), copy_kernels(bench, without="heavy")
    cubake.run(heavy, "fetch")

    def timed(name: str, build: Build) -> Build:
        say(f"  {name}: {build.sample.seconds:.2f} s")
        timings.append(Timing(name, [build.sample.seconds], build.sample.peak))
        return build

    def compare(name: str, cached: Build, uncached: Build, bound: float) -> None:
        require(cached.hashes == uncached.hashes, f"{name}: the cache changed the wheel")
        timed(name, cached)
        timed("  with --no-cache", uncached)
        ratio = cached.sample.seconds / uncached.sample.seconds
        figures.append(Figure(name, ratio, Target("<=", bound)))

    changes = {
        "heavy, a second architecture": (heavy, one_job(archs=2), 0.7),
        "heavy, another torch": (heavy, one_job(TORCHES[1]), 0.35),
        "heavy, a comment and host code in a header": (heavy, one_job(), 0.35),
        "light, a second Python": (light, one_job(python=PYTHONS[1]), 0.35),
    }
    timed("heavy, nothing cached", cubake.build(heavy, *one_job(), compiles=5))
    timed("light, nothing cached", cubake.build(light, *one_job(), compiles=2))
    for name, (project, job, bound) in changes.items():
        if "header" in name:
            header = project / "csrc/widths.h"
            added = "// How many kernels.\ninline int kernel_count() { return 4; }\n"
            header.write_text(added + header.read_text())
        cached = cubake.build(project, *job)
        compare(name, cached, cubake.build(project, *job, "--no-cache"), bound)
    return Result("A torch extension after a change, against --no-cache", timings, figures)
