"""Reads TOML files, and finds the line of a key so that an error can point at it."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from cubake import files
from cubake.errors import InputError, Location, NewerSchema

KeyPath = Sequence[str | int]

SCHEMA = 1
MAX_BYTES = 16 * 2**20
MAX_DEPTH = 32

_KEY = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED = rf"{_KEY}(?:[ \t]*\.[ \t]*{_KEY})*"
_HEADER = re.compile(rf"\s*(\[\[?)\s*({_DOTTED})\s*\]\]?\s*(#.*)?$")
_ASSIGNMENT = re.compile(rf"\s*({_DOTTED})\s*=")


class Number(float):
    """A float that remembers its spelling, since 3.10 is rarely meant as 3.1."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


@dataclass(frozen=True)
class Document:
    """A parsed TOML file with its text. `origin` is its path, or an option such as `--set`."""

    origin: Path | str
    data: dict[str, Any]
    text: str = ""

    def locate(self, *path: str | int) -> Location:
        """Return the line of the key `path`, or of the nearest table around it."""
        wanted = _plain(path)
        lines = self._lines
        line = next(
            (lines[wanted[:n]] for n in range(len(wanted), 0, -1) if wanted[:n] in lines), None
        )
        key = ""
        value: Any = self.data
        for part in path:
            if isinstance(part, str):
                key += f".{part}"
                value = value.get(part) if isinstance(value, dict) else None
            elif isinstance(value, list):  # one value may have been written for a list
                key += f"[{part}]"
                value = value[part] if part < len(value) else None
        return Location(self.origin, line, key.lstrip("."))

    def body(self) -> dict[str, Any]:
        """Check that cubake can read the file's `schema`, and return the data without that key."""
        schema = self.data.get("schema")
        if schema in (SCHEMA, str(SCHEMA)) and schema is not True:
            return {key: value for key, value in self.data.items() if key != "schema"}
        where = self.locate("schema")
        if schema is None:
            raise InputError("is missing", f"start the file with: schema = {SCHEMA}", where)
        if type(schema) is int and schema > SCHEMA:
            raise NewerSchema(f"is {schema}, and this cubake reads up to {SCHEMA}", where)
        raise InputError(f"{schema!r} is not a schema", f"write: schema = {SCHEMA}", where)

    @cached_property
    def _lines(self) -> dict[tuple[str | int, ...], int]:
        lines: dict[tuple[str | int, ...], int] = {}
        for number, path in _keys(self.text):
            for length in range(1, len(path) + 1):
                lines.setdefault(path[:length], number)
        return lines


def read_bytes(path: Path) -> bytes:
    """Read a file that must be small, and refuse a large one without reading all of it."""
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", location=Location(path)) from None
    check_size(len(raw), path)
    return raw


def check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        hint = "check that it is the right file"
        raise InputError(f"is over the limit of {MAX_BYTES >> 20} MiB", hint, Location(path))


def read_text(path: Path) -> str:
    """Read a small UTF-8 file. It may have Windows' byte-order mark and line endings."""
    raw = read_bytes(path)
    try:
        return re.sub(r"\r\n?", "\n", files.decode(raw, "strict"))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError("is not UTF-8", "save the file as UTF-8", Location(path, line)) from None


def read_toml(path: Path) -> Document:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, origin: Path | str) -> Document:
    try:
        data = tomllib.loads(text, parse_float=Number)
    except RecursionError:
        raise _too_deep(origin) from None
    except ValueError as error:
        found = re.search(r"\(at line (\d+),", str(error))
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        source = text.split("\n")[line - 1].strip()
        hint = f"fix this line: {source[:200]}"
        if re.search(r"[\u2018\u2019\u201c\u201d\u00a0]", source):
            hint = "it has curly quotes or a no-break space; retype them as plain ones"
        elif source.startswith("```"):
            hint = "remove the Markdown fence around the file"
        elif "Invalid value" in str(error):
            hint = f"text needs quotes; {hint}"
        raise InputError(f"is not valid TOML: {error}", hint, Location(origin, line)) from None
    check_bounds(data, origin)
    return Document(origin, data, text)


def check_bounds(data: dict[str, Any], origin: Path | str) -> None:
    """Refuse numbers and nesting so large that Python could not even print them in an error."""
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        if any(type(value) is int and value.bit_length() > 64 for value in level):
            raise InputError("has a number of over 64 bits", "put it in quotes", Location(origin))
        groups = (
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        )
        level = [value for group in groups for value in group]
    if level:
        raise _too_deep(origin)


def _too_deep(origin: Path | str) -> InputError:
    return InputError("is nested too deeply", f"the limit is {MAX_DEPTH} levels", Location(origin))


def _plain(path: KeyPath) -> tuple[str | int, ...]:
    # Index 0 is left out so that [matrix] and the first [[matrix]] are found alike.
    return tuple(p.replace("_", "-") if isinstance(p, str) else p for p in path if p != 0)


def _keys(text: str) -> Iterator[tuple[int, tuple[str | int, ...]]]:
    table: list[str | int] = []
    arrays: dict[tuple[str, ...], int] = {}
    in_string = False
    for number, line in enumerate(text.split("\n"), 1):
        if not in_string and (header := _HEADER.match(line)):
            names = _split(header[2])
            if header[1] == "[[":
                arrays[names] = arrays.get(names, -1) + 1
            table = []
            for length, name in enumerate(names, 1):
                table += [name, arrays.get(names[:length], 0)]
            yield number, _plain(table)
        elif not in_string and (assignment := _ASSIGNMENT.match(line)):
            yield number, _plain([*table, *_split(assignment[1])])
        in_string ^= (line.count('"""') + line.count("'''")) % 2 == 1


def _split(dotted: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_KEY, dotted))
