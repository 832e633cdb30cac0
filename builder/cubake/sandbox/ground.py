"""Finding out whether this machine allows a sandbox, and laying the ground either way."""

from collections.abc import Mapping
from pathlib import Path

from cubake import process
from cubake.envs import conda
from cubake.envs.pins import Pins
from cubake.journal import Journal, Watcher
from cubake.sandbox.box import ROOT, Ground
from cubake.store.cache import Cache

FORBIDDEN = (
    "user namespaces are forbidden here, so builds run without a sandbox: they can see this "
    "machine and its network, and their bytes may differ from a sandboxed build's. On Ubuntu, "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows them"
)


def lay_ground(
    base: Mapping[str, Pins], cache: Cache, journal: Journal, *, isolate: bool
) -> Ground:
    bubblewrap = find_bubblewrap(base, cache, journal) if isolate else None
    if isolate and not bubblewrap:
        journal.warn(FORBIDDEN)
    # It serves later jobs too, so it must not write in this one's log.
    unlogged = Journal(journal.subject, Watcher())

    def environment(name: str) -> Path:
        if name == "system":
            return conda.environment(base[name], ROOT / name, cache, unlogged)
        # CMake searches its own prefix, and would take this Python's headers for the job's.
        hidden = ("include", "lib/cmake", "lib/pkgconfig")
        seen_at = ROOT / name if bubblewrap else None
        return conda.environment(base[name], seen_at, cache, unlogged, hidden)

    return Ground(bubblewrap, environment)


def find_bubblewrap(base: Mapping[str, Pins], cache: Cache, journal: Journal) -> Path | None:
    """The program, if this machine lets it make a sandbox."""
    prefix = conda.environment(base["bubblewrap"], ROOT / "bubblewrap", cache, journal)
    bwrap = str(prefix / "bin/bwrap")
    options = "--unshare-all --unshare-user --ro-bind / / --proc /proc --dev /dev"
    works = process.ask([bwrap, *options.split(), "--", bwrap, "--version"], env={}) is not None
    return Path(bwrap) if works else None
