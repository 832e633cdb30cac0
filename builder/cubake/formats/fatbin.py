"""NVIDIA's fatbin containers. The layout is undocumented; the tests hold it against cuobjdump."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

SECTIONS = (".nv_fatbin", "__nv_relfatbin")

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<IHHQ")  # magic, version, header size, payload size
_ENTRY = struct.Struct(
    "<H2xIQ8xHHI8xQ"
)  # kind, header size, payload size, minor, major, arch, flags
_PREFIXES = {1: "compute", 2: "sm"}
_VARIANTS = {0x100000: "a", 0x200000: "f"}


class Damaged(ValueError):
    pass


@dataclass(frozen=True)
class DeviceCode:
    name: str
    """`sm_90a` for a cubin, `compute_90` for PTX."""
    size: int


def read_fatbins(stream: IO[bytes], start: int, size: int) -> Iterator[DeviceCode]:
    """The cubins and PTX of one section. Only headers are read."""
    position, end = start, start + size
    while position + _CONTAINER.size <= end:
        magic, _, header, payload = _unpack(_CONTAINER, stream, position)
        if magic == 0:
            position += 4  # the linker pads between objects
            continue
        if magic != _MAGIC or header < _CONTAINER.size or position + header + payload > end:
            raise Damaged(f"no whole fatbin at byte {position}")
        yield from _entries(stream, position + header, position + header + payload)
        position += header + payload


def _entries(stream: IO[bytes], position: int, end: int) -> Iterator[DeviceCode]:
    while position < end:
        kind, header, payload, _, _, arch, flags = _unpack(_ENTRY, stream, position)
        if header < _ENTRY.size or position + header + payload > end:
            raise Damaged(f"no whole fatbin entry at byte {position}")
        if kind in _PREFIXES:
            variant = "".join(letter for bit, letter in _VARIANTS.items() if flags & bit)
            yield DeviceCode(f"{_PREFIXES[kind]}_{arch}{variant}", header + payload)
        position += header + payload


def _unpack(layout: struct.Struct, stream: IO[bytes], position: int) -> tuple[int, ...]:
    stream.seek(position)
    data = stream.read(layout.size)
    if len(data) < layout.size:
        raise Damaged(f"the file ends inside a fatbin, at byte {position}")
    return layout.unpack(data)
