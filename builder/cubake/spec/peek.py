"""A look into a source archive, for planning, without unpacking it."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from cubake.errors import InputError, Location
from cubake.spec.document import MAX_BYTES
from cubake.spec.project import DESCRIBING, Project, read_project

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

_Member = tuple[str, int, Callable[[], bytes]]


def read_source(path: Path) -> Project:
    """The project in a folder or an archive."""
    return _read_archive(path, path.stat().st_mtime_ns) if path.is_file() else read_project(path)


@cache
def _read_archive(archive: Path, _stamp: int) -> Project:
    where = Location(archive)
    cuda, total, tops = False, 0, set()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for count, (name, size, read) in enumerate(_members(archive)):
                total += size
                if total > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
                    limit = f"{MAX_UNPACKED_BYTES >> 30} GiB or {MAX_MEMBERS:,} files"
                    raise InputError(
                        f"unpacks to over {limit}", "check that it is the right file", where
                    )
                parts = PurePosixPath(name.lstrip("/")).parts
                cuda = cuda or name.endswith(".cu")
                tops.add(parts[0] if len(parts) > 1 else "")
                if 0 < len(parts) <= 2 and parts[-1] in DESCRIBING and size <= MAX_BYTES:
                    Path(scratch, str(len(parts))).mkdir(exist_ok=True)
                    Path(scratch, str(len(parts)), parts[-1]).write_bytes(read())
        except (*DAMAGE, OSError, RuntimeError) as error:
            raise InputError(
                f"is not a whole tar or zip archive: {error}", "fetch it again", where
            ) from None
        top = Path(scratch, "2" if len(tops) == 1 and "" not in tops else "1")
        try:
            return replace(read_project(top), has_cuda_files=cuda)
        except InputError as error:
            raise InputError(str(error).replace(str(top), str(archive))) from None


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zip:
            for info in (info for info in zip.infolist() if not info.is_dir()):
                yield info.filename, info.file_size, partial(zip.read, info)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, member.size, stream.read
