"""Reads the members of a static library, which is an `ar` archive."""

from collections.abc import Iterator

from cubake.formats.byte_range import ByteRange, CorruptFile

MAGIC = b"!<arch>\n"

_HEADER = 60


def members(archive: ByteRange) -> Iterator[ByteRange]:
    position = len(MAGIC)
    while position < archive.size:
        header = archive.read(position, _HEADER)
        size = header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit():
            raise CorruptFile(f"there is no archive member at byte {position}")
        yield archive.part(position + _HEADER, int(size))
        position += _HEADER + int(size) + int(size) % 2
