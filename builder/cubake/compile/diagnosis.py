"""Finds the real error in a failed build's output, and suggests a fix for the known ones."""

import re

# The patterns are tried in order, since a compiler's own error says more than its caller's.
_ERRORS = [
    r"^\S.*(:\d+:|\(\d+\):) (fatal |catastrophic )?error\b"
    r"|^(nvcc|ptxas|nvlink)\b.*\b(fatal|error)\s*:"
    r"|: (undefined reference to|multiple definition of|cannot find -l)"
    r"|^\S+: (fatal )?error: (?!ld returned)",
    r"^CMake Error|^\S*meson\.build:\d+:\d+: ERROR",
    r"^[\w.]*(Error|Exception)\b(?!: Command ')",
    r"^(error|ERROR)\b|^make\S*: \*\*\* |: command not found|: No such file or directory",
]
_CONTEXT = 5

_LIBRARY = "cublas|cusparse|cusolver|cufft|curand|cudnn|nccl|nvrtc|cupti"
_ADVICE = {
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable"
    r"|Could(?:n't| not) resolve (?:host|proxy)|Failed to establish a new connection": (
        "the build tried to reach the network, which it cannot. Put what it downloads into the "
        "source, build.pypi or build.conda, or set the project's switch for building from source "
        "in build.env"
    ),
    r"ModuleNotFoundError: No module named '(\w+)": "add the package of {} to build.pypi",
    rf"fatal error: ({_LIBRARY})\w*\.h|cannot find -l({_LIBRARY})"
    rf"|CUDA_({_LIBRARY})_LIBRARY \(ADVANCED\)"
    rf"|CUDA::({_LIBRARY})\w*\s+but the target was not": 'add "{}" to build.libraries',
    r"No space left on device": "the disk is full; `cubake cache prune` makes room",
    r"Unsupported gpu architecture|invalid target ID": (
        "the project hard-codes it; --force-archs replaces its list"
    ),
    r"setuptools-scm was unable to detect version": "set package.version",
    r"killed by signal 9|Killed signal terminated|died due to signal 9|(?m:^Killed$)"
    r"|out of memory allocating|virtual memory exhausted|(?i:catastrophic error: out of memory)": (
        "the compiler ran out of memory, or was killed for it: raise build.memory, so that "
        "fewer compiles run at once"
    ),
}


def advice(output: str) -> str:
    """Return the hint for a known kind of failure, or else an empty string."""
    for pattern, text in _ADVICE.items():
        if found := re.search(pattern, output):
            return text.format(*filter(None, found.groups()))
    return ""


def first_error(output: str) -> str:
    """Return the first real error with the lines that belong to it, or else the output's end."""
    lines = [line.rstrip() for line in re.sub(r"\x1b\[[0-9;]*[mK]", "", output).splitlines()]
    for pattern in _ERRORS:
        for number, line in enumerate(lines):
            if len(line) < 2000 and re.search(pattern, line):
                return "\n".join([line, *_indented(lines[number + 1 : number + 1 + 2 * _CONTEXT])])
    return "\n".join(line[:300] for line in lines[-_CONTEXT * 2 :])


def _indented(lines: list[str]) -> list[str]:
    kept = []
    for line in lines:
        if line[:1].strip():
            break
        if line:
            kept.append(line[:300])
    return kept[:_CONTEXT]
