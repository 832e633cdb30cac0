"""One small conda package, against rattler-build, conda-build, and bare CMake and Ninja."""

import secrets
from pathlib import Path

from benchmarks.measuring import Sample, Side, interleave, warm_up
from benchmarks.peers import Peers
from benchmarks.report import Figure, Result, Target
from benchmarks.workbench import Cubake, Workbench

_SOURCES = 2


def run(bench: Workbench) -> Result:
    peers, project = Peers(bench), bench.copy("library")
    # A cache each, so that one side's forgetting leaves the others alone.
    knowing, unknowing, probed = Cubake(bench), Cubake(bench), Cubake(bench)

    def known_project() -> Sample:
        knowing.forget_objects()
        return knowing.build(project, compiles=_SOURCES).sample

    def new_project() -> Sample:
        unknowing.forget_all()
        return unknowing.build(_stranger(bench), compiles=_SOURCES).sample

    def new_project_with_probes() -> Sample:
        probed.forget_all_but_probes()
        return probed.build(_stranger(bench), compiles=_SOURCES).sample

    sides = [
        Side("cubake, probes reused", known_project),
        Side("cubake, new project", new_project),
        Side("cubake, new project, another's probes", new_project_with_probes),
        Side("bare CMake and Ninja", lambda: peers.bare(project)),
        Side("rattler-build", lambda: peers.rattler_build(project)),
        Side("conda-build", lambda: peers.conda_build(project)),
    ]
    warm_up(sides)
    timings = interleave(sides, bench.runs)
    known, new, helped, bare, rattler, conda = (timing.median for timing in timings)
    figures = [
        Figure("probes reused: speed-up over rattler-build", rattler / known, Target(">=", 1.8)),
        Figure("probes reused: speed-up over conda-build", conda / known, Target(">=", 7)),
        Figure("probes reused: speed-up over bare", bare / known, Target(">", 1)),
        Figure("new project: speed-up over rattler-build", rattler / new, Target(">=", 1)),
        Figure("new project: time against bare", new / bare, Target("<=", 1.25)),
        Figure("another's probes: speed-up over rattler-build", rattler / helped),
        Figure("another's probes: time against bare", helped / bare),
    ]
    return Result("One small conda package, no object cached", timings, figures, charted=True)


def _stranger(bench: Workbench) -> Path:
    """The library under a new name, which is also its namespace, so every source differs."""
    name, project = f"blas{secrets.token_hex(4)}", bench.copy("library")
    for path in filter(Path.is_file, project.iterdir()):
        path.write_text(path.read_text().replace("tinyblas", name))
    return project.rename(project.with_name(name))
