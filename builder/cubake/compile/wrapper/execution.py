"""Runs a compile through ccache and in a compile slot, and counts cache hits and misses."""

import fcntl
import os

from . import arguments
from .cachekey import Config


def run_uncached(config: Config, command: list[str]) -> int:
    """Run `command` in a compile slot, and return its exit status."""
    return _spawn([_slot_program(config), *command], {})


def run_cached(config: Config, compiler: str, command: list[str], key: str) -> int:
    """Take the one object that `command` makes from the cache, or compile it. Return the status."""
    target = arguments.output(command) or ""
    # `slot.py` creates this file, and only a cache miss gets that far.
    missed = f"{config['stats']}.{os.getpid()}.{os.urandom(4).hex()}"
    os.environ["CUBAKE_MISSED"] = missed
    leftovers = [missed]
    if config["objects"] is None:
        status = run_uncached(config, command)
    else:
        # Without a dependency file ccache looks at one device pass only, and returns stale objects.
        if "-MD" not in arguments.flags(command):
            leftovers.append(f"{target}.cubake.d")
            command = [*command, "-MD", "-MF", leftovers[-1]]
        elif "-MF" not in command:
            command = [*command, "-MF", os.path.splitext(target)[0] + ".d"]
        with open(f"{config['objects']}/in-progress", "a") as mutex:
            # Whoever wants the same object waits here, holding no core, and then finds it cached.
            fcntl.lockf(mutex, fcntl.LOCK_EX, 1, int(key[:15], 16))
            status = _spawn([config["ccache"], *command], _ccache_settings(config, compiler, key))
    with open(config["stats"], "a") as stats:
        stats.write("miss\n" if os.path.exists(missed) else "hit\n")
    for path in filter(os.path.exists, leftovers):
        os.unlink(path)
    return status


def _slot_program(config: Config) -> str:
    return f"{config['shims']}/bin/cubake-slot"


def _ccache_settings(config: Config, compiler: str, key: str) -> dict[str, str]:
    kinds = {"nvcc": "nvcc", **dict.fromkeys(arguments.CLANGS, "clang")}
    return {
        "CCACHE_DIR": config["objects"],
        "CCACHE_CONFIGPATH": os.devnull,
        "CCACHE_TEMPDIR": os.environ.get("TMPDIR", "/tmp"),
        "CCACHE_COMPILERTYPE": kinds.get(compiler, "gcc"),
        "CCACHE_COMPILERCHECK": f"string:{key}",
        "CCACHE_DEPEND": "1",
        "CCACHE_NOINODECACHE": "1",
        # Linking a package into another job's environment changes its headers' ctime.
        "CCACHE_SLOPPINESS": "include_file_ctime",
        # ccache splits this value at spaces, so such a path is left to be found on PATH.
        "CCACHE_PREFIX": "cubake-slot" if " " in config["shims"] else _slot_program(config),
        "CCACHE_MAXSIZE": "20G",
        "CCACHE_REMOTE_STORAGE": config["remote"],
    }


def _spawn(command: list[str], ccache_settings: dict[str, str]) -> int:
    env = {name: value for name, value in os.environ.items() if not name.startswith("CCACHE_")}
    child = os.posix_spawn(command[0], command, env | ccache_settings)
    return abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
