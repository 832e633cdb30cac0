"""Repacks a project's sdist, so that it has the job's version and the same bytes every time."""

import gzip
import re
import tarfile
from collections.abc import Callable
from pathlib import Path

from cubake import files
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.formats.wheel import Headers
from cubake.package.stamping import stamp_source

_READS_PKG_INFO = re.compile(rb"[-_]scm|scm_|[-_]vcs|vcs[-_]|versioningit|\bpbr\b|PKG-INFO")


def finish_sdist(raw: Path, folder: Path, epoch: int, version_for: Callable[[str], str]) -> Path:
    """Repack `raw`, with the version that `version_for` makes of its own."""
    root = folder / "unpacked-sdist"
    archives.unpack(raw, root, raw.name)
    top = archives.top_folder(root)
    if top == root or not (top / "PKG-INFO").is_file():
        raise CubakeError(f"{raw.name} is not an sdist: it needs one folder with a PKG-INFO")
    own = Headers(top / "PKG-INFO").get("Version") or ""
    top = _with_version(top, own, version_for(own))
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
    return target


def _with_version(top: Path, own: str, version: str) -> Path:
    """Write `version` into the unpacked sdist, which must build as the version in its name."""
    changed = stamp_source(top, own, version, None)
    if not changed:
        return top
    scripts = (top / name for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    reads_pkg_info = any(_READS_PKG_INFO.search(s.read_bytes()) for s in scripts if s.is_file())
    if changed == [top / "PKG-INFO"] and not reads_pkg_info:
        raise CubakeError(
            f"the sdist would build as {own}, not {version}: cubake cannot find where that is set",
            "set it in a build.before command, or leave the sdist out of outputs",
        )
    for info in top.rglob("*.egg-info"):
        stamp_source(info, own, version, None)
    return top.rename(top.with_name(f"{top.name.removesuffix(f'-{own}')}-{version}"))
