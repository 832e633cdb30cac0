"""Fills in placeholders such as `{name}`. They are a closed set, with no expressions."""

import re
from collections.abc import Mapping

from cubake.errors import suggest
from cubake.spec.model import InvalidValue
from cubake.spec.shell import SLOT, insert_values

_TOKEN = re.compile(r"\$\{[^}]*\}|\{\{|\}\}|\{([^{}]*)\}")


def fill(template: str, values: Mapping[str, str], *, quote: bool = False) -> str:
    """Replace each placeholder in `template` with its value.

    With `quote`, `template` is a bash script, and each value is quoted so that it arrives intact.
    """
    inserted = []

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if name is None and found[0].startswith("$"):
            inner = re.search(r"(?<!\$)\{([^{}]*)\}", found[0])
            if inner and inner[1] in values:
                hint = f"in a command, set a variable first, as in `value={inner[0]}`, and use that"
                raise InvalidValue(
                    f"the placeholder {inner[0]} is not filled in inside ${{…}}", hint
                )
            return found[0]
        if name is None:
            return found[0][0]
        if name not in values:
            raise InvalidValue(
                f"{{{name}}} is not a placeholder here",
                f"{suggest(name, values)}; write {{{{ and }}}} for plain braces",
            )
        inserted.append((name, values[name]))
        return SLOT if quote else values[name]

    filled = _TOKEN.sub(replace, template)
    return insert_values(filled, inserted) if quote and inserted else filled


def used_in(template: str) -> set[str]:
    return {found[1] for found in _TOKEN.finditer(template) if found[1] is not None}
