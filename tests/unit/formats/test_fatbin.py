import contextlib
import io
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubake.formats.fatbin import Damaged, read_fatbins


def entry(kind, arch, flags=0):
    return struct.pack("<H2xIQ8xHHI8xQ16x8x", kind, 64, 8, 0, 0, arch, flags)


def container(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


SECTION = (
    container(entry(2, 90, 0x100000), entry(1, 80)) + bytes(8) + container(entry(2, 100, 0x208000))
)


def names(data):
    return [code.name for code in read_fatbins(io.BytesIO(data), 0, len(data))]


def test_variants_ptx_and_padding():
    assert names(SECTION) == ["sm_90a", "compute_80", "sm_100f"]


def test_a_truncated_fatbin_is_damaged():
    with pytest.raises(Damaged):
        names(SECTION[:-1])


@given(st.dictionaries(st.integers(0, len(SECTION) - 1), st.integers(0, 255), max_size=6))
def test_no_damage_hangs_or_crashes_the_reader(changes):
    with contextlib.suppress(Damaged):
        assert len(names(bytes(changes.get(n, byte) for n, byte in enumerate(SECTION)))) <= 4
