"""Stands in for every compiler: reproducibility flags, forced architectures, the cache."""

import fcntl
import json
import os
import re
import sys

from . import arguments, cachekey, includes

TYPE_CHECKING = False  # typing is slow to load
if TYPE_CHECKING:
    from typing import Any

Config = dict[str, "Any"]

_CLANGS = ("clang++", "hipcc")


def main() -> None:
    kit, name, *args = sys.argv[1:]
    with open(f"{kit}/wrapper.json") as file:
        config = json.load(file)
    os.environ["CUBAKE_NESTED"] = "1"  # nvcc's own calls of the host compiler go straight through
    try:
        sys.exit(_run(config, name, args))
    except (OSError, ValueError) as error:
        sys.exit(f"{name}: error: {error}")


def _run(config: Config, name: str, args: list[str]) -> int:
    real = f"{config['kit']}/real/{name}"
    if name == "nvcc":
        before, after = (
            arguments.split_variable(os.environ.pop(f"NVCC_{end}_FLAGS", ""))
            for end in ("PREPEND", "APPEND")
        )
        args = before + args + after
    full = arguments.expand(args)
    if name == "hipcc":
        args = full = arguments.as_hipcc(full)
    device = name == "nvcc" or (name in _CLANGS and arguments.is_hip(full))
    sources = arguments.sources(full)
    links = not arguments.compiles(full) and not arguments.only_asks(full)
    if links and arguments.output(arguments.normalise(full)):
        os.environ["CUBAKE_LINK_MAP"] = f"{config['link_maps']}-{os.urandom(6).hex()}.map"
    if name in ("g++", *_CLANGS) and links and len(full) < 20_000:
        args = full = arguments.with_runtime_first(full)
    if device:
        nvvm = f"{config['kit']}/cuda/nvvm"
        aimed = arguments.with_archs(full, config["gencode"], nvvm, force=config["force_archs"])
        if aimed != full:  # or response files stay, for a line that is too long without them
            args = full = aimed
    if not sources or arguments.only_asks(full) or not all(map(os.path.isfile, sources)):
        os.execv(real, [real, *args])

    args = arguments.normalise(arguments.with_aliases(full, config["aliases"]))
    sources = arguments.sources(args)
    for folder, flags in config["beside"].items():
        if any(path.startswith(folder) for path in arguments.include_folders(args)):
            args += [flag for flag in flags if flag.split("=")[0] not in " ".join(args)]
    if name == "nvcc":
        # The thread count changes no byte, so it stays out of the seed and the cache's key.
        threads, args = arguments.take(args, ("--threads", "-t"))
        os.environ["CUBAKE_THREADS"] = str(arguments.useful_threads(args, threads))
        if threads[-1:] != ["1"] and arguments.is_one_chain(args):
            os.environ["CUBAKE_OVERLAP"] = "1"
    places = _unmapped(config, [*sources, arguments.output(args) or ""])
    os.environ["CUBAKE_COMPILE"] = cachekey.hashed(places)[:16]
    identity = cachekey.hashed(
        _unmapped(config, [name, os.getcwd(), *args, *_variables(name)]),
        list(map(cachekey.file_hash, sources)),
    )
    if name == "nvcc":
        args += _reproducible(config, identity, sources)
    elif device and len(sources) == 1:
        args.append(f"-cuid={identity[:16]}")  # or it is made from real paths, or at random
        os.environ["CUBAKE_DEVICE_HEADERS"] = "1"
    if len(sources) > 1 or not arguments.compiles(args) or not arguments.output(args):
        return _spawn(["cubake-turn", real, *args], config)
    reachable = []
    if config["objects"]:
        reachable = includes.reachable_files(sources[0], args, **config["folders"])
    return _cached(config, name, [real, *args], cachekey.hashed(config["key"], identity, reachable))


def _variables(name: str) -> list[str]:
    """nvcc.profile adds to these, so they reach the compile as flags do."""
    pattern = r"\w*(PTXAS|CUDAFE|CICC|OPENCC)_(FLAGS|PATH)|(SYSTEM_)?INCLUDES|NVCC_\w+|NVVM\w+"
    found = [f"{key}={value}" for key, value in os.environ.items() if re.fullmatch(pattern, key)]
    if name in _CLANGS:
        return [os.environ.get("CCC_OVERRIDE_OPTIONS", "")]
    return sorted(found) if name == "nvcc" else []


def _unmapped(config: Config, words: list[str]) -> list[str]:
    """With the paths that a sandbox would have shown."""
    return arguments.with_aliases(words, config["path_maps"])


def _reproducible(config: Config, identity: str, sources: list[str]) -> list[str]:
    flags = ["--objdir-as-tempdir"]  # or the process id is in the symbol table
    if len(sources) > 1:
        return flags
    # A file with no external definition gets a module id made of the process id and the time.
    if config["has_random_seed"]:
        # Given a seed of over 32 bits, nvcc sometimes takes a random one instead.
        flags.append(f"--frandom-seed={int(identity[:7], 16) + 1}")
    else:
        flags += [
            f"-DCUBAKE_MODULE=cubake_{identity[:24]}",
            "-include",
            f"{config['kit']}/module_id.h",
        ]
    if config["path_maps"]:
        # Names in anonymous namespaces hold a hash of the source's path.
        (path,) = _unmapped(config, [os.path.abspath(sources[0])])
        for tool in ("-Xcudafe", "-Xcicc"):
            flags += [tool, f"--orig_src_path_name={path}"]
    return flags


def _cached(config: Config, name: str, command: list[str], key: str) -> int:
    target = arguments.output(command) or ""
    missed = f"{config['tally']}.{os.getpid()}.{os.urandom(4).hex()}"
    os.environ["CUBAKE_MISSED"] = missed
    leftovers = [missed]
    if config["objects"] is None:
        status = _spawn(["cubake-turn", *command], config)
    else:
        # Without a dependency file ccache looks at one device pass only, and returns stale objects.
        if "-MD" not in arguments.own(command):
            leftovers.append(f"{target}.cubake.d")
            command = [*command, "-MD", "-MF", leftovers[-1]]
        elif "-MF" not in command:
            command = [*command, "-MF", os.path.splitext(target)[0] + ".d"]
        with open(f"{config['objects']}/in-progress", "a") as mutex:
            # Whoever wants the same object waits here, holding no core, and then finds it cached.
            fcntl.lockf(mutex, fcntl.LOCK_EX, 1, int(key[:15], 16))
            status = _spawn(
                [config["ccache"], *command], config, _ccache_settings(config, name, key)
            )
    with open(config["tally"], "a") as tally:
        tally.write("miss\n" if os.path.exists(missed) else "hit\n")
    for path in filter(os.path.exists, leftovers):
        os.unlink(path)
    return status


def _ccache_settings(config: Config, name: str, key: str) -> dict[str, str]:
    return {
        "CCACHE_DIR": config["objects"],
        "CCACHE_CONFIGPATH": os.devnull,
        "CCACHE_TEMPDIR": os.environ.get("TMPDIR", "/tmp"),
        "CCACHE_COMPILERTYPE": "nvcc" if name == "nvcc" else "clang" if name in _CLANGS else "gcc",
        "CCACHE_COMPILERCHECK": f"string:{key}",
        "CCACHE_DEPEND": "1",
        "CCACHE_NOINODECACHE": "1",
        # Linking a package into another job's environment changes its headers' ctime.
        "CCACHE_SLOPPINESS": "include_file_ctime",
        "CCACHE_PREFIX": f"{config['kit']}/bin/cubake-turn"
        if " " not in config["kit"]
        else "cubake-turn",
        "CCACHE_MAXSIZE": "20G",
        "CCACHE_REMOTE_STORAGE": config["remote"],
    }


def _spawn(command: list[str], config: Config, extra: dict[str, str] | None = None) -> int:
    env = {name: value for name, value in os.environ.items() if not name.startswith("CCACHE_")}
    if command[0] == "cubake-turn":
        command = [f"{config['kit']}/bin/cubake-turn", *command[1:]]
    child = os.posix_spawn(command[0], command, env | (extra or {}))
    return abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
