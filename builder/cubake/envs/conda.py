"""Solving and installing conda environments."""

import json
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from cubake import files, host, process
from cubake.envs.installed import summarise
from cubake.envs.pins import Pins
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.spec.lock import Request
from cubake.spec.names import SUBDIRS, conda_package, conda_stem, exact_spec, split_conda_name
from cubake.store.cache import Cache
from cubake.store.condarc import CHANNEL, channel_address, network_variables
from cubake.store.packages import installing_from

LOCAL = "local"
"""The channel of packages that cubake has just built."""

# The oldest machine that an artifact is meant for, whatever this one is.
_VIRTUAL = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28", "__cuda": "999"}


class Unsolvable(CubakeError):
    """No set of the available packages meets a request."""


def solve(
    request: Request,
    prefer: Iterable[str],
    cache: Cache,
    journal: Journal,
    base: Pins | None = None,
    local: Path | None = None,
    among: Mapping[str, Mapping[str, str]] | None = None,
) -> Pins:
    """The files that `request` needs, beyond those of `base`.

    With `among`, the channel offers only those locked files, with the lock's hashes.
    """
    fixed = base.hashes if base else {}
    exact = list(map(exact_spec, fixed))
    banned = [spec for spec in request.requires if spec.endswith(" <0")]
    order = {
        "action": "solve",
        "channels": [*[LOCAL] * bool(local), CHANNEL],
        "subdir": SUBDIRS[request.platform],
        "specs": [*(spec for spec in request.requires if spec not in banned), *exact],
        "constraints": banned,
        "prefer": sorted(prefer),
        "among": among,
        "virtual": _VIRTUAL,
        "cache": str(cache.area("repodata")),
    }
    try:
        found = _rattler(order, cache, journal, local)
    except CommandError as error:
        raise Unsolvable(
            f"conda cannot provide {', '.join(request.requires)}:\n{error.output.strip()[:3000]}",
            f"check the names and versions against {CHANNEL}, and that it can be reached",
        ) from None
    had = base.versions if base else {}
    added = {
        origin: {file: h for file, h in hashes.items() if split_conda_name(file)[0] not in had}
        for origin, hashes in found.items()
    }
    return Pins(request, {origin: hashes for origin, hashes in added.items() if hashes})


def combine(base: Pins, added: Pins) -> Pins:
    origins = {*base.files, *added.files}
    both = {o: {**base.files.get(o, {}), **added.files.get(o, {})} for o in origins}
    return Pins(base.request, both)


def environment(
    pins: Pins,
    seen_at: Path | None,
    cache: Cache,
    journal: Journal,
    without: Sequence[str] = (),
    blocked: Sequence[str] = (),
) -> Path:
    """A prefix in the cache, made to be mounted at `seen_at`, or else used where it is.

    The paths `without` are removed. Those `blocked` are empty files, so that no folder is made.
    """

    def fill(prefix: Path) -> None:
        install(pins, prefix, seen_at, cache, journal)
        for name in without:
            files.remove(prefix / name)
        for name in blocked:
            (prefix / name).touch()
        if "python" in pins.versions and pins.request.platform == host.machine():
            _compile_standard_library(prefix, journal)

    key = files.digest(pins.digest, seen_at or cache.area("envs"), [*without, *blocked])
    return cache.folder("envs", key[:24], fill)


def install(
    pins: Pins,
    prefix: Path,
    seen_at: Path | None,
    cache: Cache,
    journal: Journal,
    local: Path | None = None,
) -> None:
    platform = pins.request.platform
    # rattler's cache goes by a package's name, which two platforms can share.
    packages = cache.area("conda" if platform == host.machine() else f"conda/{platform}")
    order = {
        "action": "install",
        "files": pins.files,
        "subdir": SUBDIRS[platform],
        "prefix": str(prefix),
        "seen_at": seen_at and str(seen_at),
        "cache": str(packages),
    }
    # Two builds of one package share a name in rattler's cache, so they must take turns.
    ours = [
        file for origin, found in pins.files.items() if origin.startswith(LOCAL) for file in found
    ]
    unpacked = [packages / conda_stem(file) for file in pins.hashes]
    replaced = {packages / conda_stem(file) for file in ours}
    try:
        with (
            cache.exclusive(LOCAL) if ours else nullcontext(),
            installing_from(cache, packages, lambda: list(filter(Path.is_dir, unpacked)), replaced),
        ):
            _rattler(order, cache, journal, local)
            summarise(prefix)
    except CommandError as error:
        hint = "run `cubake fetch` first" if cache.offline else "check the network and the lock"
        message = f"conda packages could not be installed:\n{error.output.strip()}"
        raise CubakeError(message, hint) from None


def install_files(
    packages: Sequence[Path],
    prefix: Path,
    seen_at: Path | None,
    platform: str,
    cache: Cache,
    journal: Journal,
) -> None:
    """Install just these package files, without their dependencies."""
    channel = prefix.with_name(f"{prefix.name}-channel")
    origin = f"{LOCAL}/{SUBDIRS[platform]}"
    for package in packages:
        files.copy(package, channel / SUBDIRS[platform] / package.name)
    request = Request(kind="conda", platform=platform, requires=())
    pins = Pins(request, {origin: {package.name: files.sha256(package) for package in packages}})
    install(pins, prefix, seen_at, cache, journal, channel)


def make_channel(folder: Path, packages: Sequence[Path], platform: str) -> Path:
    for package in packages:
        subdir = "noarch" if package.parent.name == "noarch" else SUBDIRS[platform]
        files.copy(package, folder / subdir / package.name)
    index(folder)
    return folder


def dependencies_in(channel: Path) -> list[str]:
    """What the packages of a channel that cubake made need from other channels."""
    listings = [json.loads(path.read_bytes()) for path in channel.glob("*/repodata.json")]
    keys = ("packages", "packages.conda")
    records = [r for listing in listings for key in keys for r in listing.get(key, {}).values()]
    own = {record["name"] for record in records}
    specs = {spec for record in records for spec in record.get("depends", ())}
    return sorted(s for s in specs if conda_package(s) not in own and not s.startswith("__"))


def index(channel: Path) -> None:
    from cubake.envs import rattler_child

    try:
        rattler_child.index(channel)
    except Exception as error:  # its exception types share no base class
        raise CubakeError(f"{channel} could not be indexed: {error}") from None


def _compile_standard_library(prefix: Path, journal: Journal) -> None:
    """The shipped bytecode is stale once installed, and a read-only prefix cannot renew it."""
    library = next(path for path in prefix.glob("lib/python3.*") if not path.is_symlink())
    unused = "/(test|idlelib|lib2to3|tkinter|turtledemo|pydoc_data|site-packages)/"
    compile_bytecode(prefix, library, journal, "-x", unused)


def compile_bytecode(prefix: Path, folder: Path, journal: Journal, *options: str) -> None:
    """With the Python of `prefix`, for files that never change."""
    command = [str(prefix / "bin/python"), "-I", "-m", "compileall", "-qf", *options]
    process.run([*command, "--invalidation-mode=unchecked-hash", folder], env={}, journal=journal)


def _rattler(
    order: Mapping[str, object], cache: Cache, journal: Journal, local: Path | None = None
) -> Any:
    channels = {CHANNEL: channel_address(), **({LOCAL: local.as_uri()} if local else {})}
    env = host.environment() | network_variables() | {"CUBAKE_CHANNELS": json.dumps(channels)}
    with tempfile.NamedTemporaryFile("w+", dir=cache.area("tmp"), suffix=".json") as file:
        json.dump({**order, "offline": cache.offline}, file)
        file.flush()
        process.run(
            [sys.executable, "-P", "-m", "cubake.envs.rattler_child", file.name],
            env=env,
            journal=journal,
            shown=["rattler", str(order["action"])],
        )
        return json.loads(Path(file.name).read_text())
