import io
import tarfile
import zipfile

import pytest

from cubake.errors import CubakeError
from cubake.formats import archives


def tar(path, *members):
    with tarfile.open(path, "w:gz") as archive:
        for name, kind, link in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.mode = kind, link, 0o4777
            archive.addfile(info, io.BytesIO())
    return path


def test_links_inside_are_kept_and_modes_are_plain(tmp_path):
    members = [
        ("p/a", tarfile.REGTYPE, ""),
        ("p/b", tarfile.SYMTYPE, "a"),
        ("p/c", tarfile.LNKTYPE, "p/a"),
    ]
    archives.unpack(tar(tmp_path / "a", *members), tmp_path / "out", "a")
    top = archives.top_folder(tmp_path / "out")
    assert (top / "b").resolve() == top / "a"
    assert (top / "c").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", tarfile.REGTYPE, "")],
        [("up", tarfile.SYMTYPE, ".."), ("up/escaped", tarfile.REGTYPE, "")],
        [("up", tarfile.SYMTYPE, ".."), ("up/escaped", tarfile.SYMTYPE, "x")],
        [("a", tarfile.LNKTYPE, "../a")],
        [("a", tarfile.SYMTYPE, "/")],
    ],
)
def test_a_tar_cannot_leave_its_folder(tmp_path, members):
    with pytest.raises(CubakeError, match="trust"):
        archives.unpack(tar(tmp_path / "a", *members), tmp_path / "out", "a")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "out"]


def test_a_zip_cannot_either_and_has_a_size_limit(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("../escaped", "12345")
    with pytest.raises(CubakeError, match="outside its folder"):
        archives.unpack(tmp_path / "a", tmp_path / "one", "a")
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 4)
    with pytest.raises(CubakeError, match="unpacks to over"):
        archives.unpack(tmp_path / "a", tmp_path / "two", "a")
