"""Reads an ELF file's needed libraries, symbols and GPU code.

pyelftools trusts the sizes and counts in a file, and takes seconds over a framework's symbols, so
the few tables that matter are read here, each checked against the file's bounds.
"""

import hashlib
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from packaging.version import Version

from cubake import files
from cubake.compat.gpu_rules import DeviceCode
from cubake.formats import ar, fatbin, offload
from cubake.formats.byte_range import ByteRange, CorruptFile, entire_file

MAGIC = b"\x7fELF"

# type, machine, and the offset, entry size and count of the segments and of the sections
_HEADER = struct.Struct("<16xHH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ8xQ")  # type, offset, address, size in the file, alignment
_SECTION = struct.Struct("<II16xQQII16x")
_DYNAMIC = struct.Struct("<qQ")
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_NEED = struct.Struct("<2xHIII")  # count, library, first version, next library
_NEEDED_VERSION = struct.Struct("<8xII")  # name, next version

_MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le", 243: "riscv64"}
_LOAD, _NOBITS, _DYNAMIC_TABLE, _SYMBOL_TABLE, _VERSIONS_NEEDED = 1, 8, 6, 11, 0x6FFFFFFE
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_WEAK = 2
_MAX_ENTRIES = 4096
"""No real file has this many needed libraries, symbol versions or kinds of device code."""


@dataclass(frozen=True)
class Elf:
    """What was read from one ELF file or static library. A corrupt file has `damage` set."""

    machine: str = ""
    linked: bool = False
    """True for a shared library or a program; false for an object file or a static library."""
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpaths: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    """The newest symbol version of each kind that the file needs, such as `{"GLIBC": "2.28"}`."""
    python_modules: tuple[str, ...] = ()
    """The modules that the file has a `PyInit_` function for."""
    defined: frozenset[str] = frozenset()
    undefined: frozenset[str] = frozenset()
    """`defined` and `undefined` hold only the symbols that match the caller's pattern."""
    device_code: Mapping[DeviceCode, int] = field(default_factory=dict)
    """The size in bytes of each kind of GPU code in the file."""
    corruption: str | None = None
    """How the file is corrupt, or None if it is not."""
    is_misaligned: bool = False
    """True if the file is corrupt because a segment is not aligned with its address."""


class _MisalignedSegment(CorruptFile):
    """A segment's offset does not match its address, as when `strip` runs after patchelf."""


class _Section(NamedTuple):
    """The fields of an ELF section header that this module uses."""

    name: int
    type: int
    offset: int
    size: int
    link: int
    info: int


def read_tree(root: Path) -> dict[Path, Elf]:
    """Read every ELF file under `root` that runs on a CPU, and key it by its relative path."""
    found = {path: read_elf(path) for path in files.walk(root) if not path.is_symlink()}
    return {path.relative_to(root): elf for path, elf in found.items() if elf}


def read_elf(path: Path, symbols: re.Pattern[bytes] | None = None) -> Elf | None:
    with path.open("rb") as stream:
        return read_stream(stream, symbols)


def is_binary(start: bytes) -> bool:
    return start.startswith((MAGIC, ar.MAGIC))


def read_stream(stream: IO[bytes], symbols: re.Pattern[bytes] | None = None) -> Elf | None:
    """Read an ELF file, or return None if the stream is not one for a 64-bit CPU.

    A static library counts as one file.
    """
    file = entire_file(stream)
    try:
        if not _is_static_library(file):
            return _read(file, symbols)
        code: Counter[DeviceCode] = Counter()
        machine = ""
        for member in filter(None, (_read(part, None) for part in ar.members(file))):
            code.update(member.device_code)
            machine = member.machine
        return Elf(machine, device_code=code)
    except CorruptFile as error:
        return Elf(corruption=str(error), is_misaligned=isinstance(error, _MisalignedSegment))


def section_hashes(stream: IO[bytes]) -> dict[str, str]:
    """Return each section's hash by name. In a static library, a hash covers all members."""
    file = entire_file(stream)
    digests: defaultdict[str, Any] = defaultdict(hashlib.sha256)
    with suppress(CorruptFile):
        parts = ar.members(file) if _is_static_library(file) else [file]
        for part in parts:
            if part.read_up_to(0, len(MAGIC)) != MAGIC:
                continue
            *_, table, _, _, _, count, names = part.unpack(_HEADER, 0)
            for title, content in _named_sections(part, _sections(part, table, count), names):
                for offset in range(0, content.size, 1 << 20):
                    digests[title].update(content.read_up_to(offset, 1 << 20))
    return {title: digest.hexdigest() for title, digest in digests.items()}


def _is_static_library(file: ByteRange) -> bool:
    return file.read_up_to(0, len(ar.MAGIC)) == ar.MAGIC


def _named_sections(
    file: ByteRange, sections: list[_Section], names: int
) -> Iterator[tuple[str, ByteRange]]:
    """Yield the name and bytes of each section that has content."""
    number = sections[0].link if sections and names == 0xFFFF else names
    titles = (
        file.read(sections[number].offset, sections[number].size) if number < len(sections) else b""
    )
    for section in sections:
        if section.type not in (0, _NOBITS):
            yield _string(titles, section.name), file.part(section.offset, section.size)


def _read(file: ByteRange, symbols: re.Pattern[bytes] | None) -> Elf | None:
    if not (MAGIC + b"\2\1").startswith(start := file.read_up_to(0, 6)) or not start.startswith(
        MAGIC
    ):
        return None
    kind, machine, segments, table, _, segment_count, _, count, names = file.unpack(_HEADER, 0)
    if machine not in _MACHINES:
        return None
    _check_segments(file, file.read(segments, segment_count * _SEGMENT.size))
    sections = _sections(file, table, count)

    def content(number: int) -> ByteRange:
        if number >= len(sections):
            raise CorruptFile(f"it refers to section {number}, which it does not have")
        return file.part(sections[number].offset, sections[number].size)

    code = _device_code(
        [pair for pair in _named_sections(file, sections, names) if "fatbin" in pair[0]]
    )
    by_type = {section.type: number for number, section in enumerate(sections)}
    if _DYNAMIC_TABLE not in by_type:
        return Elf(_MACHINES[machine], linked=kind in (2, 3), device_code=code)

    def table_of(type: int) -> ByteRange:
        return content(by_type[type]) if type in by_type else file.part(0, 0)

    strings = content(sections[by_type[_DYNAMIC_TABLE]].link).read()
    tags = _tags(table_of(_DYNAMIC_TABLE), strings)
    defined, undefined = _symbols(table_of(_SYMBOL_TABLE), strings, symbols)
    return Elf(
        machine=_MACHINES[machine],
        linked=True,
        soname=next(iter(tags[_SONAME]), None),
        needed=tuple(tags[_NEEDED]),
        rpaths=tuple(
            path for text in tags[_RUNPATH] or tags[_RPATH] if text for path in text.split(":")
        ),
        versions=_newest(
            islice(_needed_versions(table_of(_VERSIONS_NEEDED), strings), _MAX_ENTRIES)
        ),
        python_modules=tuple(
            m[1].decode()
            for m in islice(re.finditer(rb"\0PyInit_(\w{1,200})", strings), _MAX_ENTRIES)
        ),
        defined=defined,
        undefined=undefined,
        device_code=code,
    )


def _device_code(sections: list[tuple[str, ByteRange]]) -> Counter[DeviceCode]:
    # Once it is linked, relocatable code is only the leftover input.
    linked = any(title == fatbin.SECTION for title, _ in sections)
    readers = {
        fatbin.SECTION if linked else fatbin.RELOCATABLE_SECTION: fatbin.read_fatbins,
        offload.SECTION: offload.read_bundles,
    }
    code: Counter[DeviceCode] = Counter()
    for title, section in sections:
        if title not in readers:
            continue
        for found, size in readers[title](section):
            code[found] += size
            if len(code) > _MAX_ENTRIES:
                raise CorruptFile("it holds code for more architectures than exist")
    return code


def _check_segments(file: ByteRange, table: bytes) -> None:
    for kind, offset, address, size, alignment in _SEGMENT.iter_unpack(table):
        if kind == _LOAD and size:
            file.part(offset, size)
            if alignment > 1 and (address - offset) % min(alignment, 4096):
                raise _MisalignedSegment(
                    f"its segment at byte {offset} is not aligned with its address"
                )


def _sections(file: ByteRange, table: int, count: int) -> list[_Section]:
    if table and not count:  # too many for the header's field
        count = _Section(*file.unpack(_SECTION, table)).size
    if count > 1_000_000:
        raise CorruptFile(f"{count} sections are too many to be real")
    return list(map(_Section._make, _SECTION.iter_unpack(file.read(table, count * _SECTION.size))))


def _tags(table: ByteRange, strings: bytes) -> dict[int, list[str]]:
    tags: dict[int, list[str]] = {_NEEDED: [], _SONAME: [], _RPATH: [], _RUNPATH: []}
    for number in range(min(table.size // _DYNAMIC.size, _MAX_ENTRIES)):
        tag, value = table.unpack(_DYNAMIC, number * _DYNAMIC.size)
        if tag == 0:
            break
        if tag in tags:
            tags[tag].append(_string(strings, value))
    return tags


def _needed_versions(table: ByteRange, strings: bytes) -> Iterator[str]:
    position, step = 0, table.size
    while step:
        count, _, offset, step = table.unpack(_NEED, position)
        for _ in range(count):
            name, following = table.unpack(_NEEDED_VERSION, position + offset)
            yield _string(strings, name)
            offset += following
        position += step


def _newest(names: Iterator[str]) -> dict[str, str]:
    # Packed relocations need a loader that knows them.
    names = ("GLIBC_2.36" if name == "GLIBC_ABI_DT_RELR" else name for name in names)
    found = (
        re.fullmatch(r"(GLIBC|GLIBCXX|CXXABI)_(\d{1,4}(?:\.\d{1,4})*)", name) for name in names
    )
    ordered = sorted(filter(None, found), key=lambda match: Version(match[2]))
    return {match[1]: match[2] for match in ordered}


def _symbols(
    table: ByteRange, strings: bytes, wanted: re.Pattern[bytes] | None
) -> tuple[frozenset[str], frozenset[str]]:
    defined, undefined = set(), set()
    if wanted:
        entries = table.read(0, table.size - table.size % _SYMBOL.size)
        for name, info, section in _SYMBOL.iter_unpack(entries):
            if wanted.match(strings, name):
                if section:
                    defined.add(_string(strings, name))
                elif info >> 4 != _WEAK:
                    undefined.add(_string(strings, name))
    return frozenset(defined), frozenset(undefined)


def _string(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset, offset + 2**14)
    return table[offset : end if end >= 0 else offset + 2**14].decode(errors="replace")
