import random
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from cubake.formats.deflate import CHUNK, Deflater
from cubake.formats.wheel import UnpackedWheel


def content(size):
    """Noise that repeats within deflate's window, so matches cross every cut."""
    return (random.Random(0).randbytes(20_001) * (size // 20_001 + 1))[:size]


def deflate(data, threads, step=CHUNK):
    with ThreadPoolExecutor(threads) as pool:
        deflater = Deflater(pool, threads)
        parts = [deflater.compress(data[at : at + step]) for at in range(0, len(data), step)]
        return b"".join(parts) + deflater.flush()


@pytest.mark.parametrize("size", [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 6 * CHUNK + 7])
def test_one_whole_stream_whatever_the_threads_and_writes(size):
    data = content(size)
    packed = deflate(data, 1)
    assert packed == deflate(data, 4) == deflate(data, 4, 70_001) == deflate(data, 2, 9 * CHUNK)
    reader = zlib.decompressobj(-15)
    assert reader.decompress(packed) == data
    assert reader.eof
    assert not reader.unused_data


def test_cutting_costs_little():
    data = content(4 * CHUNK)
    assert len(deflate(data, 2)) < 1.02 * len(zlib.compress(data, wbits=-15))


def test_output_does_not_wait_for_the_end():
    with ThreadPoolExecutor(2) as pool:
        early = Deflater(pool, 2).compress(content(6 * CHUNK + 1))
    assert len(zlib.decompressobj(-15).decompress(early)) == 4 * CHUNK


@pytest.mark.parametrize("zip64", [False, True])
def test_a_wheel_is_the_same_for_any_threads(tmp_path, monkeypatch, zip64):
    data = content(3 * CHUNK + 5)
    with zipfile.ZipFile(tmp_path / "in.whl", "w") as archive:
        archive.writestr("big/lib.so", data)
        archive.writestr("big/__init__.py", "")
        archive.writestr("big-1.dist-info/METADATA", "Name: big\nVersion: 1\n")
        archive.writestr("big-1.dist-info/WHEEL", "Tag: py3-none-any\n")
    wheel = UnpackedWheel(tmp_path / "in.whl", tmp_path / "root")
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", CHUNK)
    one, four = (wheel.pack(tmp_path / str(n), 1704067200, threads=n) for n in (1, 4))
    assert one.read_bytes() == four.read_bytes()
    assert deflate(data, 1) in one.read_bytes(), "zipfile used its own compressor"
    with zipfile.ZipFile(one) as archive:
        assert archive.testzip() is None
        assert archive.read("big/lib.so") == data
