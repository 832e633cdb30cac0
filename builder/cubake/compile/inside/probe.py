"""Remembers what a compiler answers to CMake's own probes, which take most of a small build.

CMake still runs every probe, with the flags that the project has set by then, and reads the answer
itself. So a project whose flags differ gets an answer of its own.
"""

import fcntl
import hashlib
import json
import marshal
import os
import re
import sys

TYPE_CHECKING = False  # typing is slow to load
if TYPE_CHECKING:
    from typing import Any

_SEARCHED = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH")
_VARIABLES = r"PATH|\w*_FLAGS|(SYSTEM_)?INCLUDES|LIBRARIES|(GCC|NVCC|CICC|LD|COMPILER)_\w+|NVVM\w+"
_VARIABLES += r"|HIP\w+|ROCM\w+|CCC_\w+|LANG|LC_\w+"
_OPTIONS = r"\w*_FLAGS|(SYSTEM_)?INCLUDES|LIBRARIES|GCC_EXEC_PREFIX|COMPILER_PATH|CCC_OVERRIDE_\w+"
# CMake makes these up for each probe. Their length is fixed, so they can be swapped in any file.
_RANDOM = (rb"cmTC_[0-9a-f]{5}", rb"TryCompile-\w{6}")
_PLAIN = (b"cmTC_00000", b"TryCompile-000000")

Answer = tuple[bytes, dict[bytes, tuple[int, bytes]]]
"""What was printed, and the mode and content of each file that was written."""


def main() -> None:
    kit, name, *args = sys.argv[1:]
    with open(f"{kit}/wrapper.json") as file:
        config = json.load(file)
    os.environ["CUBAKE_NESTED"] = "1"
    command = [f"{kit}/real/{name}", *args]
    if config["objects"] is None or not _self_contained(config, args):
        os.execv(command[0], command)
    line = os.fsencode(" ".join([os.getcwd(), *args]))
    names = [
        (found[0], plain)
        for pattern, plain in zip(_RANDOM, _PLAIN, strict=True)
        if (found := re.search(pattern, line))
    ]
    key = _key(config, command, names)
    entry = f"{config['objects']}/probes/{key}"
    # Whoever asks the same waits here until this process ends, and then finds the answer.
    mutex = os.open(f"{config['objects']}/in-progress", os.O_WRONLY | os.O_CREAT, 0o666)
    fcntl.lockf(mutex, fcntl.LOCK_EX, 1, int(key[:15], 16))
    status, answer = 0, _load(entry)
    if answer:
        answer = _renamed(answer, [(plain, real) for real, plain in names])
        for path, (mode, content) in answer[1].items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as written:
                written.write(content)
            os.chmod(path, mode)
    else:
        status, answer = _ask(command)
        if status == 0:
            _store(entry, _renamed(answer, names))
    sys.stdout.buffer.write(answer[0])
    sys.exit(status)


def _self_contained(config: dict[str, "Any"], args: list[str]) -> bool:
    """Whether it reads only its own folder and files that the key stands for."""
    flags = [value for name, value in os.environ.items() if re.fullmatch(_OPTIONS, name)]
    text = " ".join([*args, *flags])
    if re.search(r"native|\.\.|@|options-file|-optf", text):
        return False
    words = (re.sub(r"^-[A-Za-z-]+", "", word) for word in re.split(r"""[\s,=:"']""", text))
    paths = [word for word in words if word.startswith("/")]
    paths += [p for name in _SEARCHED for p in os.environ.get(name, "").split(":") if p]
    paths += os.environ.get("PATH", "").partition(f"{config['kit']}/bin")[0].split(":")[:-1]
    known = (*config["probes"]["fixed"], f"{os.getcwd()}/")
    return all(f"{path}/".startswith(known) and ".." not in path for path in paths)


def _key(config: dict[str, "Any"], command: list[str], names: list[tuple[bytes, bytes]]) -> str:
    variables = [
        item
        for item in os.environ.items()
        if re.fullmatch(_VARIABLES, item[0]) or item[0] in _SEARCHED
    ]
    parts = [repr([config["probes"]["key"], os.getcwd(), command, sorted(variables)]).encode()]
    for word in command[1:]:
        if os.path.isfile(path := word.rpartition("=")[2]):
            with open(path, "rb") as file:
                parts.append(file.read())
    return hashlib.sha256(marshal.dumps([_swap(part, names) for part in parts], 2)).hexdigest()


def _ask(command: list[str]) -> tuple[int, Answer]:
    before = _stamps()
    reading, writing = os.pipe()
    both = [(os.POSIX_SPAWN_DUP2, writing, number) for number in (1, 2)]
    child = os.posix_spawn(command[0], command, os.environ, file_actions=both)
    os.close(writing)
    with open(reading, "rb") as pipe:
        printed = pipe.read()
    status = abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    made = {}
    for path, stamp in _stamps().items():
        if before.get(path) != stamp and not os.path.basename(path).startswith(b".ninja"):
            with open(path, "rb") as file:
                made[path] = os.stat(path).st_mode & 0o777, file.read()
    return status, (printed, made)


def _stamps() -> dict[bytes, tuple[int, int]]:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(b".") for name in names)
    return {path: ((stat := os.stat(path)).st_mtime_ns, stat.st_size) for path in paths}


def _swap(data: bytes, names: list[tuple[bytes, bytes]]) -> bytes:
    for old, new in names:
        data = data.replace(old, new)
    return data


def _renamed(answer: Answer, names: list[tuple[bytes, bytes]]) -> Answer:
    made = {
        _swap(path, names): (mode, _swap(data, names)) for path, (mode, data) in answer[1].items()
    }
    return _swap(answer[0], names), made


def _load(entry: str) -> Answer | None:
    try:
        with open(entry, "rb") as file:
            checksum, data = file.read(32), file.read()
    except OSError:
        return None
    answer: Answer | None = (
        marshal.loads(data) if hashlib.sha256(data).digest() == checksum else None
    )
    return answer


def _store(entry: str, answer: Answer) -> None:
    data, partial = marshal.dumps(answer), f"{entry}.{os.urandom(6).hex()}"
    os.makedirs(os.path.dirname(entry), exist_ok=True)
    with open(partial, "wb") as file:
        file.write(hashlib.sha256(data).digest() + data)
    os.replace(partial, entry)
