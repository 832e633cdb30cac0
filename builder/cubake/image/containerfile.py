"""Finds the images that a Containerfile pulls by itself, which no lock pins."""

import re
from collections.abc import Mapping

_INSTRUCTION = re.compile(r"^[ \t]*(FROM|ARG|COPY|ADD|RUN)[ \t]+(.*)", re.I | re.M)
_FROM = re.compile(r"(?:--\S+\s+)*(\S+)(?:\s+AS\s+(\S+))?", re.I)
_OPTIONS = re.compile(r"(?:--\S+\s+)*")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)")


def unpinned_images(text: str, args: Mapping[str, str], base: str, *, replaces: bool) -> list[str]:
    """Return the images that `text` names without a digest.

    `base` is pinned elsewhere. With `replaces`, it takes the place of the first FROM.
    """
    values, named = dict(args), []
    own = {"scratch", "artifacts", base.lower()}
    for instruction, rest in _INSTRUCTION.findall(re.sub(r"\\[ \t]*\n", " ", text)):
        if instruction.upper() == "ARG":
            name, _, default = rest.strip().partition("=")
            values.setdefault(name, _expand(default.strip("\"'"), values))
        elif instruction.upper() == "FROM" and (found := _FROM.match(rest)):
            if not replaces:
                named.append(_expand(found[1], values))
            replaces = False
            own.add((found[2] or "").lower())
        elif options := _OPTIONS.match(rest):
            sources = re.findall(r"\bfrom=([^\s,]+)", options[0])
            named += [_expand(source, values) for source in sources]
    return [n for n in named if not (n.lower() in own or n.isdecimal() or "@sha256:" in n)]


def _expand(text: str, values: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: values.get(found[1] or found[3]) or found[2] or "", text)
