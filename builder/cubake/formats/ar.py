"""The members of a static library."""

from collections.abc import Iterator
from typing import IO

MAGIC = b"!<arch>\n"

_HEADER = 60


class Damaged(ValueError):
    pass


def members(stream: IO[bytes]) -> Iterator[tuple[int, int]]:
    """The offset and size of each."""
    end = stream.seek(0, 2)
    position = len(MAGIC)
    while position < end:
        stream.seek(position)
        header = stream.read(_HEADER)
        size = header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit() or position + _HEADER + int(size) > end:
            raise Damaged(f"no whole archive member at byte {position}")
        yield position + _HEADER, int(size)
        position += _HEADER + int(size) + int(size) % 2
