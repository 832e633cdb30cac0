"""`{name}` and its kin: a closed set, with no expressions."""

import re
import shlex
from collections.abc import Mapping

from cubake.errors import suggest
from cubake.spec.model import Mistake

_TOKEN = re.compile(r"\$\{[^}]*\}|\{\{|\}\}|\{([^{}]*)\}")
_QUOTED = re.compile(r"""\\.|(?<!\S)#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*"|(['"])""", re.S)


def fill(template: str, values: Mapping[str, str], *, quote: bool = False) -> str:
    """Replace each placeholder. With `quote`, each becomes one word of a shell command."""

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if name is None:
            return found[0] if found[0].startswith("$") else found[0][0]
        if name not in values:
            raise Mistake(
                f"{{{name}}} is not a placeholder here",
                f"{suggest(name, values)}; write {{{{ and }}}} for plain braces",
            )
        return _word(values[name], template[: found.start()]) if quote else values[name]

    return _TOKEN.sub(replace, template)


def used_in(template: str) -> set[str]:
    return {found[1] for found in _TOKEN.finditer(template) if found[1] is not None}


def _word(value: str, before: str) -> str:
    """`value` quoted for the shell, stepping out of any quotes that `before` leaves open."""
    word = shlex.quote(value)
    if word == value:
        return word
    quote = next((found[1] for found in _QUOTED.finditer(before) if found[1]), "")
    return quote + word + quote
