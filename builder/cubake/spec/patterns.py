"""Matches paths against patterns in .gitignore's style."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def parse_patterns(lines: Sequence[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to load, and most recipes have no pattern

    return GitIgnoreSpec.from_lines(lines)


def is_pattern(line: str) -> bool:
    try:
        parse_patterns([line])
    except (ValueError, re.error):
        return False
    return True


def matcher(lines: Sequence[str]) -> Callable[[str], bool]:
    return parse_patterns(lines).match_file if lines else lambda _: False
