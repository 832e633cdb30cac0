"""Repacking a project's sdist to the same bytes every time."""

import gzip
import tarfile
from pathlib import Path

from cubake import files
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.formats.wheel import Headers


def finish_sdist(raw: Path, folder: Path, epoch: int) -> tuple[Path, str | None]:
    """The file, and the version that it holds."""
    root = folder / "unpacked-sdist"
    archives.unpack(raw, root, raw.name)
    top = archives.top_folder(root)
    if top == root or not (top / "PKG-INFO").is_file():
        raise CubakeError(f"{raw.name} is not an sdist: it needs one folder with a PKG-INFO")
    target = folder / "final" / f"{top.name}.tar.gz"
    target.parent.mkdir(exist_ok=True)

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mtime, member.uid, member.gid, member.uname, member.gname = epoch, 0, 0, "", ""
        return member

    with (
        target.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as tar,
    ):
        for path in files.walk(root):
            tar.add(path, str(path.relative_to(root)), recursive=False, filter=plain)
    return target, Headers(top / "PKG-INFO").get("Version")
