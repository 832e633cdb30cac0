"""Unpacking tar and zip files that someone else made."""

import os
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path
from typing import IO

from cubake import process
from cubake.errors import CubakeError
from cubake.spec.peek import DAMAGE, MAX_MEMBERS, MAX_UNPACKED_BYTES


class _Budget:
    def __init__(self, what: str) -> None:
        self._what = what
        self._bytes = self._members = 0

    def spend(self, size: int) -> None:
        process.check_stop()
        self._bytes += size
        self._members += 1
        if self._bytes > MAX_UNPACKED_BYTES or self._members > MAX_MEMBERS:
            limit = f"{MAX_UNPACKED_BYTES >> 30} GiB or {MAX_MEMBERS:,} files"
            raise CubakeError(
                f"{self._what} unpacks to over {limit}",
                "that is the limit; check that it is the right file",
            )


def unpack(archive: Path, target: Path, what: str) -> None:
    """Unpack into the new folder `target`, and nowhere outside it. `what` names it in errors."""
    target.mkdir(parents=True)
    try:
        if tarfile.is_tarfile(archive):
            with archive.open("rb") as stream:
                untar(stream, target, what)
        elif zipfile.is_zipfile(archive):
            _unzip(archive, target, what)
        else:
            raise CubakeError(f"{what} is not a tar or zip archive", "check the address")
    except (
        *DAMAGE,
        FileNotFoundError,
        NotADirectoryError,
        IsADirectoryError,
        FileExistsError,
    ) as error:
        raise CubakeError(f"{what} is damaged: {error}", "fetch it again") from None


def top_folder(unpacked: Path) -> Path:
    """Archives of sources usually wrap them in one folder."""
    children = list(unpacked.iterdir())
    wrapped = len(children) == 1 and children[0].is_dir() and not children[0].is_symlink()
    return children[0] if wrapped else unpacked


def untar(archive: IO[bytes], target: Path, what: str) -> None:
    # Not tarfile's own filter: Debian 12's Python 3.11.2 lacks it, and early ones can be escaped.
    budget = _Budget(what)
    links = {}
    with tarfile.open(fileobj=archive, mode="r|*") as tar:
        for member in tar:
            budget.spend(member.size)
            path = _inside(target, member.name, what)
            if member.issym():
                links[member.name] = member.linkname
            elif member.islnk():
                original = _inside(target, member.linkname, what)
                budget.spend(original.stat().st_size)
                with original.open("rb") as stream:
                    _write(stream, path, original.stat().st_mode)
            elif member.isfile() and (content := tar.extractfile(member)):
                _write(content, path, member.mode)
    _link(links, target, what)


def _unzip(archive: Path, target: Path, what: str) -> None:
    budget = _Budget(what)
    links = {}
    with zipfile.ZipFile(archive) as zip:
        for member in zip.infolist():
            budget.spend(member.file_size)
        for member in zip.infolist():
            path, mode = _inside(target, member.filename, what), member.external_attr >> 16
            with zip.open(member) as stream:
                if stat.S_ISLNK(mode):
                    links[member.filename] = stream.read(4096).decode(errors="replace")
                elif not member.is_dir():
                    _write(stream, path, mode)
    _link(links, target, what)


def _write(stream: IO[bytes], path: Path, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, 1 << 20)
    path.chmod(0o755 if mode & 0o100 else 0o644)


def _link(links: dict[str, str], target: Path, what: str) -> None:
    """Links are made last, so that no member is ever written through one."""
    for name, destination in links.items():
        path = _inside(target, name, what)
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            raise CubakeError(f"{what} holds {name!r} both as a link and not", "do not trust it")
        path.symlink_to(destination)
    for name in links:
        _inside(target, name, what)


def _inside(target: Path, name: str, what: str) -> Path:
    path = target / name
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(target)):
        raise CubakeError(
            f"{what} holds {name!r}, which leads outside its folder", "do not trust this archive"
        )
    return path
