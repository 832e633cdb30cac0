"""Reads and unpacks tar, zip and conda archives, which may be corrupt or hostile."""

import errno
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cubake import process
from cubake.errors import CubakeError

MAX_UNPACKED_BYTES = 32 * 2**30
MAX_MEMBERS = 1_000_000

READ_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
)
"""The exceptions that the standard library raises for a corrupt archive."""

# No real package compresses this well. Past its first gigabyte, an archive that does is a bomb.
_MAX_RATIO = 200
_MAX_HEADER = 2**20
# These errors come from members that contradict each other, and not from a full disk.
_CLASHES = (
    errno.ENOENT,
    errno.EEXIST,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.EINVAL,
)


class BadArchive(CubakeError):
    """An archive is corrupt, too large, or unsafe to unpack."""

    def __init__(self, what: str, problem: str, hint: str) -> None:
        super().__init__(f"{what} {problem}", hint)
        self.problem = problem
        """The message without the archive's name."""


@dataclass(frozen=True)
class Member:
    """A file or a link in an archive. `content` can be read only until the next member is taken."""

    name: str
    mode: int = 0
    content: IO[bytes] | None = None
    size: int = 0
    symlink: str | None = None
    hardlink: str | None = None


class _SizeLimit:
    """Counts an archive's members and unpacked bytes, and stops a decompression bomb."""

    def __init__(self, archive: Path, what: str) -> None:
        self._what = what
        self._limit = min(MAX_UNPACKED_BYTES, 2**30 + _MAX_RATIO * archive.stat().st_size)
        self._bytes = self._members = 0

    def count(self, size: int) -> None:
        process.check_cancelled()
        self._bytes += size
        self._members += 1
        if self._bytes > self._limit or self._members > MAX_MEMBERS:
            limit = f"{self._limit / 2**30:.1f} GiB or {MAX_MEMBERS:,} files"
            raise BadArchive(
                self._what,
                f"unpacks to over {limit}",
                "that is the limit for an archive of its size; check that it is the right file",
            )


class _BoundedInfo(tarfile.TarInfo):
    """Refuses huge tar headers: tarfile reads a long name or an extended header at any size."""

    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        if self.type == tarfile.GNUTYPE_SPARSE or (
            self.type in b"LKxgX" and self.size > _MAX_HEADER
        ):
            raise tarfile.ReadError("a header is sparse or too long")
        return super()._proc_member(tar)  # type: ignore[misc]


@contextmanager
def reading(archive: Path, what: str) -> Iterator[Iterator[Member]]:
    """Give an archive's members in order. Corruption found while reading raises `BadArchive`."""
    import zstandard

    limit = _SizeLimit(archive, what)
    try:
        with archive.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"
            stream.seek(0)
            if is_zip and what.endswith(".conda"):
                yield _conda_members(stream, limit)
            else:
                yield _zip_members(stream, limit) if is_zip else _tar_members(stream, limit)
    except (
        *READ_ERRORS,
        zstandard.ZstdError,
        RuntimeError,
        ValueError,
        OverflowError,
        OSError,
    ) as error:
        if isinstance(error, OSError) and error.errno not in (None, *_CLASHES):
            raise
        raise BadArchive(
            what, f"is not a complete tar or zip archive: {error}", "fetch it again"
        ) from None


def unpack(archive: Path, target: Path, what: str) -> None:
    """Unpack into the new folder `target`, and nowhere outside it. `what` names it in errors."""
    # Not tarfile's own filter: Debian 12's Python 3.11.2 lacks it, and early ones can be escaped.
    target.mkdir(parents=True)
    symlinks = {}
    with reading(archive, what) as members:
        for member in members:
            path = _inside(target, member.name, what)
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.symlink is not None:
                symlinks[member.name] = member.symlink
            elif member.hardlink is not None:
                path.hardlink_to(_inside(target, member.hardlink, what))
            elif member.content:
                path.unlink(missing_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(member.content, file, 1 << 20)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
        # Symlinks are made last, so that no member is ever written through one.
        for name, destination in symlinks.items():
            path = _inside(target, name, what)
            if os.path.lexists(path):
                raise BadArchive(what, f"holds {name!r} both as a link and not", "do not trust it")
            path.symlink_to(destination)
        for name in symlinks:
            _inside(target, name, what)


def top_folder(unpacked: Path) -> Path:
    """Return the one folder that a source archive usually wraps its files in, or `unpacked`."""
    children = list(unpacked.iterdir())
    wrapped = len(children) == 1 and children[0].is_dir() and not children[0].is_symlink()
    return children[0] if wrapped else unpacked


def _tar_members(stream: IO[bytes], limit: _SizeLimit, mode: Any = "r:*") -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode=mode, tarinfo=_BoundedInfo) as tar:
        while info := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
            limit.count(info.size)
            if info.issym():
                yield Member(info.name, symlink=info.linkname)
            elif info.islnk():
                yield Member(info.name, hardlink=info.linkname)
            elif info.isfile():
                yield Member(info.name, info.mode, tar.extractfile(info), info.size)


def _zip_members(stream: IO[bytes], limit: _SizeLimit) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as zip:
        for info in zip.infolist():
            limit.count(info.file_size)
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile unpacks the others with no bound on memory.
                raise zipfile.BadZipFile(f"{info.filename} is not compressed with deflate")
        for info in zip.infolist():
            if info.filename.endswith("/"):
                continue
            mode = info.external_attr >> 16
            with zip.open(info) as content:
                if stat.S_ISLNK(mode):
                    yield Member(info.filename, symlink=content.read(4096).decode(errors="replace"))
                else:
                    yield Member(info.filename, mode, content, info.file_size)


def _conda_members(stream: IO[bytes], limit: _SizeLimit) -> Iterator[Member]:
    import zstandard

    for outer in _zip_members(stream, limit):
        if outer.content and outer.name.endswith(".tar.zst"):
            inner = zstandard.ZstdDecompressor().stream_reader(
                outer.content, read_across_frames=True
            )
            yield from _tar_members(inner, limit, "r|")


def _inside(target: Path, name: str, what: str) -> Path:
    path = target / name
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(target)):
        raise BadArchive(
            what, f"holds {name!r}, which leads outside its folder", "do not trust this archive"
        )
    return path
