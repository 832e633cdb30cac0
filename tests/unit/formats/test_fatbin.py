"""The readers of device code. tests/integration holds them against the vendors' tools."""

import contextlib
import io
import struct
import zlib

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from cubake.formats.byte_range import CorruptFile, entire_file
from cubake.formats.fatbin import read_fatbins
from cubake.formats.offload import read_bundles


def entry(kind, arch, flags=0):
    return struct.pack("<H2xIQI4xHHI8xQ8xQ8x", kind, 64, 8, 8, 7, 8, arch, flags, 16)


def container(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def bundle(*targets):
    ids = [b"host-x86_64-unknown-linux-gnu-", *(b"hipv4-amdgcn-amd-amdhsa--" + t for t in targets)]
    end = 32 + sum(24 + len(id) for id in ids)
    table = b"".join(struct.pack("<QQQ", end, 4, len(id)) + id for id in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + table + b"code"


def compressed(content, version, method):
    packed = [zlib.compress, zstandard.compress][method](content)
    sizes = struct.Struct("<II8x" if version == 2 else "<QQ8x")
    header = b"CCOB" + struct.pack("<HH", version, method)
    return header + sizes.pack(8 + sizes.size + len(packed), len(content)) + packed


FATBINS = (
    container(entry(2, 90, 0x102000), entry(1, 80)) + bytes(8) + container(entry(2, 100, 0x208000))
)
BUNDLES = bundle(b"gfx90a:xnack-", b"gfx942") + bytes(9) + compressed(bundle(b"gfx1100"), 2, 0)
BUNDLES += compressed(bundle(b"gfx11-generic"), 3, 1)
SAMPLES = pytest.mark.parametrize(
    ("reader", "data"), [(read_fatbins, FATBINS), (read_bundles, BUNDLES)], ids=["cuda", "hip"]
)


def names(reader, data):
    return [code.name for code, _ in reader(entire_file(io.BytesIO(data)))]


def test_variants_ptx_compression_and_padding():
    assert names(read_fatbins, FATBINS) == ["sm_90a", "compute_80", "sm_100f"]
    assert names(read_bundles, BUNDLES) == ["gfx90a", "gfx942", "gfx1100", "gfx11-generic"]


@SAMPLES
def test_what_is_cut_short_is_damaged(reader, data):
    with pytest.raises(CorruptFile):
        names(reader, data[:-1])


@SAMPLES
@given(
    changes=st.dictionaries(st.integers(0, 400), st.integers(0, 255), max_size=6),
    cut=st.integers(0, 40),
)
def test_no_damage_hangs_or_crashes_a_reader(reader, data, changes, cut):
    damaged = bytes(changes.get(n, byte) for n, byte in enumerate(data[: len(data) - cut]))
    with contextlib.suppress(CorruptFile):
        assert sum(size for _, size in reader(entire_file(io.BytesIO(damaged)))) <= 4 * len(data)
