"""Solving and installing conda environments."""

import json
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cubake import files, host, process
from cubake.envs.pins import Pins, split_conda_name
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.spec.lock import Request
from cubake.store.cache import Cache
from cubake.store.settings import conda_settings

CHANNEL = "conda-forge"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}

# The oldest machine that an artifact is meant for, whatever this one is.
_VIRTUAL = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28", "__cuda": "999"}


def solve(
    request: Request,
    prefer: Iterable[str],
    cache: Cache,
    journal: Journal,
    base: Pins | None = None,
) -> Pins:
    """The files that `request` needs, beyond those of `base`."""
    fixed = base.hashes if base else {}
    exact = [f"{name} =={version} {build}" for name, version, build in map(split_conda_name, fixed)]
    banned = [spec for spec in request.requires if spec.endswith(" <0")]
    order = {
        "action": "solve",
        "channels": [CHANNEL],
        "subdir": SUBDIRS[request.platform],
        "specs": [*(spec for spec in request.requires if spec not in banned), *exact],
        "constraints": banned,
        "prefer": sorted(prefer),
        "virtual": _VIRTUAL,
        "cache": str(cache.area("repodata")),
    }
    try:
        found = _rattler(order, cache, journal)
    except CommandError as error:
        raise CubakeError(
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


def environment(pins: Pins, seen_at: Path | None, cache: Cache, journal: Journal) -> Path:
    """A prefix in the cache, made to be mounted at `seen_at`, or else used where it is."""

    def fill(prefix: Path) -> None:
        order = {
            "action": "install",
            "files": pins.files,
            "subdir": SUBDIRS[pins.request.platform],
            "prefix": str(prefix),
            "seen_at": seen_at and str(seen_at),
            "cache": str(cache.area("conda")),
        }
        try:
            _rattler(order, cache, journal)
        except CommandError as error:
            hint = (
                "build once without --offline"
                if cache.offline
                else "check the network and the lock"
            )
            raise CubakeError(
                f"conda packages could not be installed:\n{error.output.strip()}", hint
            ) from None
        if "python" in pins.versions and pins.request.platform == host.machine():
            _compile_standard_library(prefix, journal)

    return cache.folder("envs", files.digest(pins.digest, seen_at or cache.root)[:24], fill)


def _compile_standard_library(prefix: Path, journal: Journal) -> None:
    """The shipped bytecode is stale once installed, and a read-only prefix cannot renew it."""
    library = next(path for path in prefix.glob("lib/python3.*") if not path.is_symlink())
    unused = "/(test|idlelib|lib2to3|tkinter|turtledemo|pydoc_data|site-packages)/"
    options = ["-qf", "--invalidation-mode=unchecked-hash", "-x", unused]
    command = [str(prefix / "bin/python"), "-I", "-m", "compileall", *options, str(library)]
    process.run(command, env={}, journal=journal)


def _rattler(order: Mapping[str, object], cache: Cache, journal: Journal) -> Any:
    with tempfile.NamedTemporaryFile("w+", dir=cache.area("tmp"), suffix=".json") as file:
        json.dump({**order, "offline": cache.offline}, file)
        file.flush()
        process.run(
            [sys.executable, "-P", "-m", "cubake.envs.rattler_child", file.name],
            env=_client_environment(),
            journal=journal,
            shown=["rattler", str(order["action"])],
        )
        return json.loads(Path(file.name).read_text())


def _client_environment() -> dict[str, str]:
    """The user's conda settings, in the terms that rattler reads."""
    settings, env = conda_settings(), host.environment()
    mirrors = (settings.get("mirrored_channels") or {}).get(CHANNEL)
    alias = (settings.get("custom_channels") or {}).get(CHANNEL) or settings.get("channel_alias")
    listed = [
        c for c in settings.get("channels") or () if str(c).rstrip("/").endswith(f"/{CHANNEL}")
    ]
    addresses = [*(mirrors or ()), *listed, *([f"{alias.rstrip('/')}/{CHANNEL}"] if alias else ())]
    env["CUBAKE_CHANNELS"] = json.dumps({CHANNEL: addresses[0]} if addresses else {})
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        if scheme in ("http", "https") and proxy:
            env[f"{scheme.upper()}_PROXY"] = proxy
    verify = str(settings.get("ssl_verify", True))
    if verify.lower() == "false":
        env["CUBAKE_TLS_NO_VERIFY"] = "1"
    elif Path(verify).expanduser().is_file():
        env["SSL_CERT_FILE"] = str(Path(verify).expanduser())
    return env
