"""A torch extension for 3 torch releases, 3 Pythons and 2 architectures, against three loops."""

import itertools
from contextlib import ExitStack

from benchmarks.kernels import PYTHONS, TORCHES, copy_kernels, one_job
from benchmarks.measuring import Side, Timing, interleave, say
from benchmarks.report import Figure, Result, Target
from benchmarks.torch_loop import TorchLoop
from benchmarks.workbench import Build, Cubake, Workbench

_JOBS = list(itertools.product(TORCHES, PYTHONS))
_FIRST, _OTHER_PYTHON, _OTHER_TORCH = _JOBS[0], _JOBS[1], _JOBS[len(PYTHONS)]


def run(bench: Workbench) -> Result:
    cubake, project = Cubake(bench), copy_kernels(bench)
    cubake.run(project, "fetch")
    loop = TorchLoop(bench, copy_kernels(bench))
    for job in _JOBS:
        loop.warm_up(*job)

    alone = _timing("one job: cubake", cubake.build(project, *one_job(archs=2), compiles=7))
    plain = loop.build(*_FIRST, {})
    say(f"  one job: nvcc: {plain.seconds:.2f} s")

    def edited() -> Build:
        with (project / "kernels/__init__.py").open("a") as module:
            module.write("# An edit.\n")
        builds.append(cubake.build(project, *one_job(archs=2)))
        return builds[-1]

    builds: list[Build] = []
    sides = [
        Side("one edited .py file: cubake", lambda: edited().sample),
        Side("one edited .py file: build", lambda: loop.build(*_FIRST, {}, clean=False)),
    ]
    ours, theirs = interleave(sides, bench.runs)

    cubake.forget_all()
    whole = _timing("cubake", cubake.build(project, jobs=len(_JOBS), compiles=7))
    peers = _peers(loop, plain.seconds)
    best = min(timing.median for timing in peers)
    compiled = sum(build.misses for build in builds)
    figures = [
        Figure("9 jobs: speed-up over the best peer", best / whole.median, Target(">=", 2)),
        Figure("one job: time against nvcc", alone.median / plain.seconds, Target("<=", 1.15)),
        Figure("one edited .py file: files compiled", compiled, Target("=", 0), unit=""),
        Figure(
            "one edited .py file: time against build",
            ours.median / theirs.median,
            Target("<=", 1.2),
        ),
    ]
    title = "A torch extension for 3 torch releases, 3 Pythons and 2 architectures"
    return Result(title, [whole, *peers], figures, charted=True)


def _timing(name: str, build: Build) -> Timing:
    say(f"  {name}: {build.sample.seconds:.2f} s")
    return Timing(name, [build.sample.seconds], build.sample.peak)


def _peers(loop: TorchLoop, plain: float) -> list[Timing]:
    """Time each kind of job once with each cache, and all nine with the one that does best.

    A loop's job is its first, or has a new Python, or a new torch. The other peers' totals are
    worked out from those times, since each would take as long as all the rest of the benchmark.
    """
    taken: dict[str, dict[tuple[str, str], float]] = {"ccache": {}, "sccache": {}}

    def time_jobs(name: str, jobs: list[tuple[str, str]]) -> None:
        for job in jobs:
            taken[name][job] = loop.build(*job, caches[name]).seconds
            say(f"  {name}, {' '.join(job)}: {taken[name][job]:.2f} s")

    def estimate(name: str) -> float:
        times, torches = taken[name], len(TORCHES)
        pythons = len(_JOBS) - torches
        return times[_FIRST] + (torches - 1) * times[_OTHER_TORCH] + pythons * times[_OTHER_PYTHON]

    with ExitStack() as stack:
        caches = {name: stack.enter_context(loop.compile_cache(name)) for name in taken}
        for name in taken:
            time_jobs(name, [_FIRST, _OTHER_PYTHON, _OTHER_TORCH])
        best, other = sorted(taken, key=estimate)
        time_jobs(best, [job for job in _JOBS if job not in taken[best]])
    return [
        Timing(f"build with {best}", [sum(taken[best].values())], 0),
        Timing(f"build with {other}, from 3 jobs", [estimate(other)], 0),
        Timing("build with nvcc alone, from 1 job", [plain * len(_JOBS)], 0),
    ]
