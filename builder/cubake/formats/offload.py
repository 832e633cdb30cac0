"""Reads Clang's offload bundles, which hold the code objects of AMD GPUs."""

import io
import re
import struct
import zlib
from collections.abc import Iterator

from cubake.compat.gpu_rules import DeviceCode
from cubake.formats.byte_range import ByteRange, CorruptFile, entire_file

SECTION = ".hip_fatbin"

_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
_COUNT = struct.Struct("<24xQ")
_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the id
_VERSION = struct.Struct("<4xHH")  # version, method
_SIZES = {2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}  # stored size, unpacked size
_MAX_TABLE = 2**16


def read_bundles(section: ByteRange) -> Iterator[tuple[DeviceCode, int]]:
    """Yield each code object with its size, or with its share of a compressed bundle's size."""
    position = 0
    while (position := section.after_padding(position)) < section.size:
        rest = section.part(position, section.size - position)
        if rest.read_up_to(0, 4) == _COMPRESSED:
            size, unpacked, table = _open_compressed(rest)
            entries, _ = _table(table)
            scale = size / max(unpacked, 1)
        else:
            entries, size = _table(rest)
            rest.part(0, size)
            scale = 1
        for id, length in entries:
            if found := re.search(r"-(gfx[0-9a-z-]+)", id):
                yield DeviceCode(found[1]), min(int(length * scale), size)
        position += size


def _table(bundle: ByteRange) -> tuple[list[tuple[str, int]], int]:
    """Return each entry's id and size, and the offset at which the bundle ends."""
    if bundle.read_up_to(0, len(_MAGIC)) != _MAGIC:
        raise CorruptFile(f"there is no offload bundle at byte {bundle.start}")
    table = bundle.part(0, min(bundle.size, _MAX_TABLE))
    entries, position, end = [], _COUNT.size, 0
    for _ in range(table.unpack(_COUNT, 0)[0]):
        offset, size, length = table.unpack(_ENTRY, position)
        entries.append((table.read(position + _ENTRY.size, length).decode(errors="replace"), size))
        position += _ENTRY.size + length
        end = max(end, offset + size)
    return entries, max(end, position)


def _open_compressed(bundle: ByteRange) -> tuple[int, int, ByteRange]:
    """Return a compressed bundle's stored size, its unpacked size and the start of its content."""
    import zstandard

    version, method = bundle.unpack(_VERSION, 0)
    if version not in _SIZES:
        raise CorruptFile(f"a compressed offload bundle has version {version}, which is not known")
    layout = _SIZES[version]
    size, unpacked = bundle.unpack(layout, 0)
    if size < layout.size:
        raise CorruptFile(f"a compressed offload bundle at byte {bundle.start} has no content")
    start = bundle.part(0, size).read_up_to(layout.size, 2**20)
    try:
        if method == 0:
            table = zlib.decompressobj().decompress(start, _MAX_TABLE)
        else:
            table = zstandard.ZstdDecompressor().stream_reader(start).read(_MAX_TABLE)
    except (zlib.error, zstandard.ZstdError) as error:
        raise CorruptFile(f"a compressed offload bundle cannot be read: {error}") from None
    return size, unpacked, entire_file(io.BytesIO(table))
