"""Finding the line that matters in a failed build's output."""

import re

# In order of trust: what a compiler says comes before what its callers make of it.
_ERRORS = [
    r"^\S.*(:\d+:|\(\d+\):) (fatal |catastrophic )?error\b"
    r"|^(nvcc|ptxas|nvlink)\b.*\b(fatal|error)\s*:"
    r"|: (undefined reference to|multiple definition of|cannot find -l)"
    r"|^\S+: (fatal )?error: (?!ld returned)",
    r"^CMake Error|^\S*meson\.build:\d+:\d+: ERROR",
    r"^[\w.]*(Error|Exception)\b(?!: Command ')",
    r"^(error|ERROR)\b|: command not found|: No such file or directory",
]
_CONTEXT = 5


def first_error(output: str) -> str:
    """The first real error with the lines that belong to it, or else the output's end."""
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
        kept += [line[:300]] * bool(line)
    return kept[:_CONTEXT]
