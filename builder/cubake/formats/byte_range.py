"""Reads binary files that may be corrupt or hostile, in bounded memory."""

import struct
from dataclasses import dataclass
from typing import IO, Any

MAX_READ = 128 * 2**20


class CorruptFile(ValueError):
    """A binary file is cut short, or its content breaks its format."""


@dataclass(frozen=True)
class ByteRange:
    """A part of a file. Nothing outside it can be read through it."""

    stream: IO[bytes]
    start: int
    size: int

    def part(self, offset: int, size: int) -> "ByteRange":
        if offset + size > self.size:
            raise CorruptFile(
                f"it is cut short: {size} bytes are expected at byte {self.start + offset}"
            )
        return ByteRange(self.stream, self.start + offset, size)

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        part = self.part(offset, self.size - offset if size is None else size)
        if part.size > MAX_READ:
            raise CorruptFile(f"a table of {part.size} bytes is too large to be real")
        self.stream.seek(part.start)
        return self.stream.read(part.size)

    def read_up_to(self, offset: int, size: int) -> bytes:
        """Read `size` bytes, or fewer if the range ends first."""
        return self.read(offset, min(size, self.size - offset)) if offset < self.size else b""

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size))

    def after_padding(self, offset: int) -> int:
        """Return the offset of the next byte that is not zero. Linkers pad between objects."""
        while chunk := self.read_up_to(offset, 4096):
            if rest := chunk.lstrip(b"\0"):
                return offset + len(chunk) - len(rest)
            offset += len(chunk)
        return offset


def entire_file(stream: IO[bytes]) -> ByteRange:
    return ByteRange(stream, 0, stream.seek(0, 2))
