"""A wheel with 40 s of kernels for four Pythons, against one Python and against a loop."""

from pathlib import Path

from benchmarks.measuring import Sample, Side, interleave, say, warm_up
from benchmarks.peers import Peers
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import PROJECTS, Cubake, Workbench

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_ARCHS = "80-real;90-real;100-real"


def shrink(project: Path) -> None:
    (project / "widths.h").write_text("constexpr int widths = 1;\n")


def run(bench: Workbench) -> Result:
    peers, cubake = Peers(bench), Cubake(bench)
    project, peers_project = bench.copy("wheel"), bench.copy("wheel")
    kernels = len(list(project.glob("*.cu")))

    def build(*pythons: str) -> Sample:
        cubake.forget_objects()
        chosen, jobs = ["--python", ",".join(pythons)], len(pythons)
        return cubake.build(project, *chosen, jobs=jobs, compiles=kernels + jobs).sample

    one = Side("cubake, 1 Python", lambda: build("3.12"))
    four = Side("cubake, 4 Pythons", lambda: build(*PYTHONS))
    loop = Side(
        "build and auditwheel, 4 Pythons",
        lambda: peers.wheel_loop(peers_project, PYTHONS, _ARCHS),
        slow=True,
    )
    # The warm-up is for downloads, environments and bytecode, which small kernels bring too.
    shrink(project)
    warm_up([four, Side(loop.name, lambda: peers.wheel_loop(_stub(bench), PYTHONS, _ARCHS))])
    if bench.tiny:
        shrink(peers_project)
    else:
        (project / "widths.h").write_text((PROJECTS / "wheel/widths.h").read_text())
    timings = interleave([one, four, loop], bench.runs)
    alone, together, looped = (timing.median for timing in timings)

    say("  editing one .cu file")  # the cache now holds the last build for four Pythons
    edited = project / "gelu.cu"
    edited.write_text(edited.read_text().replace("0.70710678f", "0.7071f"))
    rebuilt = cubake.build(project, jobs=len(PYTHONS), compiles=1)
    figures = [
        Figure("4 Pythons: time against 1", together / alone, Target("<=", 1.6)),
        Figure("4 Pythons: speed-up over the loop", looped / together, Target(">=", 2.5)),
        Figure("one edited .cu file: files compiled", rebuilt.misses, Target("=", 1), unit=""),
        Figure("one edited .cu file: time, one run", rebuilt.sample.seconds, unit=" s"),
    ]
    title = "A wheel with 40 s of kernels, no object cached, probes reused"
    return Result(title, timings, figures, charted=True)


def _stub(bench: Workbench) -> Path:
    """The project without its kernels. The loop keeps nothing that compiling them would warm."""
    project = bench.copy("wheel")
    (project / "module.cpp").write_text("#include <Python.h>\n")
    cmake = (project / "CMakeLists.txt").read_text().replace(" CUDA)", ")")
    (project / "CMakeLists.txt").write_text(cmake)
    return project
