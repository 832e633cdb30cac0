"""A look into a source archive, for planning, without unpacking it."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from cubake.errors import InputError, Location
from cubake.spec.document import check_size
from cubake.spec.project import DESCRIBING, Project, own_files, read_project

SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_MEMBERS = 1_000_000

DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
)

_Reader = Callable[[], bytes]
_Member = tuple[str, int, _Reader]


def read_source(path: Path) -> Project:
    """The project in a folder or an archive."""
    return _read_archive(path, path.stat().st_mtime_ns) if path.is_file() else read_project(path)


def members(source: Path) -> Iterator[_Member]:
    """The name, size and reader of each file in a folder or an archive."""
    if source.is_dir():
        for path in (path for path in own_files(source) if path.is_file()):
            yield path.relative_to(source).as_posix(), path.stat().st_size, path.read_bytes
        return
    total = 0
    with _intact(source):
        for count, (name, size, read) in enumerate(_entries(source), 1):
            total += size
            if total > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
                limit = f"{MAX_UNPACKED_BYTES >> 30} GiB or {MAX_MEMBERS:,} files"
                hint = "that is the limit; check that it is the right file"
                raise InputError(f"unpacks to over {limit}", hint, Location(source))
            if read:
                yield name, size, _intact(source)(read)


@cache
def _read_archive(archive: Path, _stamp: int) -> Project:
    cuda, tops = False, set()
    with tempfile.TemporaryDirectory() as scratch:
        for name, size, read in members(archive):
            parts = PurePosixPath(name.lstrip("/")).parts
            cuda = cuda or name.endswith(".cu")
            tops.add(parts[0] if len(parts) > 1 else "")
            if 0 < len(parts) <= 2 and parts[-1] in DESCRIBING:
                check_size(size, archive.joinpath(*parts))
                Path(scratch, str(len(parts))).mkdir(exist_ok=True)
                Path(scratch, str(len(parts)), parts[-1]).write_bytes(read())
        top = Path(scratch, "2" if len(tops) == 1 and "" not in tops else "1")
        try:
            return replace(read_project(top), has_cuda_files=cuda)
        except InputError as error:
            raise InputError(str(error).replace(str(top), str(archive))) from None


@contextmanager
def _intact(archive: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"is not a whole tar or zip archive: {error}", "fetch it again", Location(archive)
        ) from None


def _entries(archive: Path) -> Iterator[tuple[str, int, _Reader | None]]:
    """Folders and links have no reader, and still count towards the limit."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zip:
            for info in zip.infolist():
                read = None if info.is_dir() else partial(zip.read, info)
                yield info.filename, info.file_size, read
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            stream = tar.extractfile(member) if member.isfile() else None
            yield member.name, member.size, stream.read if stream else None
