"""Puts values into a bash script so that each arrives as it is, and none is run.

How a value must be quoted depends on what surrounds it: quotes, substitutions, here-documents.
`shlex` knows only the quotes, so this module follows bash's own nesting.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cubake.spec.model import InvalidValue

SLOT = "\0"
"""Marks where a value goes. A recipe's text cannot hold this character."""

_EXPANSION = r"\0|\\.|\$\$|\$\(\(|\$[({\[]|`(?:\\.|[^`\\])*`?"
_HERE_DOCUMENT = r"""<<(?P<dash>-?)[ \t]*(?P<word>(?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)"""
_COMMAND = (
    rf"""{_EXPANSION}|\$'|['"()\n]|<<<|{_HERE_DOCUMENT}|(?<![^\s;&|(])(?<!\\ )#"""
    r"|(?<![^\s;&|(])(?:case(?=\s)|esac(?![^\s;&|)]))"
)
# For each construct that can be open, the tokens that mean something inside it.
_TOKENS = {
    opening: re.compile(pattern, re.S)
    for opening, pattern in {
        **dict.fromkeys(("", "`", "(", "$(", "case"), rf"\(\(|{_COMMAND}"),
        '"': rf'{_EXPANSION}|"',
        "'": r"\0|'",
        "$'": r"\0|\\.|'",
        "#": r"\0|\n",
        "${": rf"""{_EXPANSION}|['"}}]""",
        "((": rf"{_EXPANSION}|[()]",
        "$[": rf"{_EXPANSION}|\]",
        "<<": _EXPANSION,
        "<<'": r"\0",
    }.items()
}
_CLOSING = {"(": ")", "$(": ")", "((": ")", "$[": "]", "${": "}", "case": "esac", "#": "\n"}
_CLOSING |= {'"': '"', "'": "'", "$'": "'"}
_COMMAND_START = re.compile(r"(?:^|[\n;&|(){!]|\b(?:then|do|else|if|elif|while|until))\s*\Z")
_USE_A_VARIABLE = "set a variable to the placeholder first, as in `value={name}`, and use that"


@dataclass(frozen=True)
class _Construct:
    """A piece of bash syntax, such as a quote, that is open at some place in a script."""

    opening: str
    delimiter: str = ""
    """The line that ends a here-document."""
    strips_tabs: bool = False


def insert_values(script: str, values: Sequence[tuple[str, str]]) -> str:
    """Replace each `SLOT` in `script` with the next of `values`, which are (name, value) pairs."""
    texts = script.split(SLOT)
    filled = texts[0]
    delimiters: dict[str, str] = {}
    for number, around in enumerate(_surroundings(script, ())):
        (name, value), after = values[number], texts[number + 1]
        try:
            filled += _quoted(value, around, texts[number], after) + after
        except InvalidValue as where:
            message = f"the placeholder {{{name}}} cannot be passed on intact {where}"
            raise InvalidValue(message, _USE_A_VARIABLE.replace("name", name)) from None
        delimiters |= {each.delimiter: name for each in around if each.opening.startswith("<<")}
    for delimiter, name in delimiters.items():
        ending = re.compile(rf"^\t*{re.escape(delimiter)}$", re.M)
        if len(ending.findall(filled)) > len(ending.findall(script)):
            message = f"the placeholder {{{name}}} gives the line that ends its here-document"
            raise InvalidValue(message, f"choose another word than {delimiter!r}")
    return filled


def _quoted(value: str, around: Sequence[_Construct], before: str, after: str) -> str:
    """Spell `value` for its place, or raise an `InvalidValue` that names the kind of place."""
    openings = [construct.opening for construct in around]
    innermost = openings[-1] if openings else ""
    is_plain = shlex.quote(value) == value
    if "delimiter" in openings:
        raise InvalidValue("as the word that ends a here-document")
    if "${" in openings:
        raise InvalidValue("inside ${…}")
    if "((" in openings or "$[" in openings:
        if not re.fullmatch(r"-?[0-9]+", value):
            raise InvalidValue("in arithmetic, which would evaluate anything but a whole number")
        return value
    if "\\" in openings:
        if not is_plain:
            raise InvalidValue("after a backslash")
        return value
    extends_variable = innermost not in ("'", "$'", "<<'") and re.search(r"\$\w+\Z", before)
    if innermost in ("<<", "<<'"):
        if extends_variable:
            raise InvalidValue("right after a variable's name")
        if around[-1].strips_tabs and re.search(r"^\t", value, re.M):
            raise InvalidValue("in a here-document that strips its tabs")
        word = _escaped(value) if innermost == "<<" else value
    elif is_plain and not extends_variable and not after.startswith(("<", ">")):
        word = value
    else:
        # On one line, so that it cannot end a comment or a here-document around it.
        word = "'" + value.replace("'", "'\\''").replace("\n", "'$'\\n''") + "'"
        if innermost in ('"', "'", "$'"):
            word = innermost[-1] + word + innermost
    for _ in range(openings.count("`")):
        word = _escaped(word)
    return word


def _escaped(text: str) -> str:
    return re.sub(r"[\\`$]", r"\\\g<0>", text)


def _surroundings(script: str, outer: tuple[_Construct, ...]) -> Iterator[tuple[_Construct, ...]]:
    """Yield, for each slot in `script`, the constructs that are open there, outermost first."""
    stack, position = list(outer), 0
    here_documents: list[_Construct] = []
    while found := _TOKENS[opening := stack[-1].opening if stack else ""].search(script, position):
        token, position = found[0], found.end()
        if token == SLOT:
            yield tuple(stack)
        elif token == f"\\{SLOT}":
            yield (*stack, _Construct("\\"))
        elif token == _CLOSING.get(opening):
            stack.pop()
            if opening == "#":
                position -= 1  # the same line break may start a here-document
        elif token.startswith("`"):
            # bash removes one level of backslashes before it parses what backticks hold.
            inner = [_Construct("\\")] if re.search(r'\\[\\`$"].*\0', token, re.S) else []
            yield from _surroundings(token[1:].removesuffix("`"), (*stack, *inner, _Construct("`")))
        elif token == "\n":
            for document in here_documents:
                tabs = r"\t*" if document.strips_tabs else ""
                body = rf"(.*?)(?:^{tabs}{re.escape(document.delimiter)}$\n?|\Z)"
                lines = re.compile(body, re.M | re.S).match(script, position)
                assert lines
                yield from _surroundings(lines[1], (*stack, document))
                position = lines.end()
            here_documents.clear()
        elif word := found.groupdict().get("word"):
            for _ in range(word.count(SLOT)):
                yield (_Construct("delimiter"),)
            delimiter = re.sub(r"""['"\\]""", "", word)
            kind = "<<" if delimiter == word else "<<'"
            here_documents.append(_Construct(kind, delimiter, bool(found["dash"])))
        elif token in ("((", "$(("):
            stack += [_Construct("(("), _Construct("((")]
        elif token == "(" and opening == "((":
            stack.append(_Construct("(("))
        elif token == "case":
            if _COMMAND_START.search(script, 0, found.start()):
                stack.append(_Construct("case"))
        elif token in _CLOSING:
            stack.append(_Construct(token))
