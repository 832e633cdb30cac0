"""Unpacks a source that is an archive: on disk, at an address, or on the package index."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from cubake import files
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.log import JobLog
from cubake.network.download import download
from cubake.sources.tree import TreeStore


def unpack_file(archive: Path, sha256: str, trees: TreeStore) -> str:
    """Unpack an archive on disk whose hash is `sha256`, and return the content's hash."""
    return _unpack(lambda: archive, sha256, archive.name, trees)


def unpack_download(
    origins: Sequence[str],
    urls: Callable[[], Sequence[str]],
    sha256: str,
    name: str,
    trees: TreeStore,
    log: JobLog,
) -> str:
    """Download and unpack an archive, and return the content's hash.

    `origins` is what the recipe calls it. The cache goes by hash, so it notes each file's origins.
    Otherwise a recipe with a new version and the old hash would build the old source.
    """
    cache = trees.cache
    note, known = cache.subfolder("downloads") / f"{sha256}.origins", set()
    with suppress(FileNotFoundError):
        known = set(note.read_text(errors="replace").split())
    named = set(map(files.digest, origins))
    if known.isdisjoint(named):
        if cache.offline and known:
            raise CubakeError(
                f"{name} is not in the cache, where source.sha256 is that of another download",
                "if you changed the version, change the hash too; else run `cubake fetch` first",
            )
        download(urls, sha256, name, cache, log, again=True)
    found = _unpack(lambda: download(urls, sha256, name, cache, log), sha256, name, trees)
    # It is written each time, or pruning would remove it first.
    files.write_text(note, "\n".join(sorted(known | named)))
    return found


def _unpack(archive: Callable[[], Path], sha256: str, name: str, trees: TreeStore) -> str:
    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            archives.unpack(archive(), Path(scratch, "all"), name)
            archives.top_folder(Path(scratch, "all")).rename(folder)

    return trees.add(files.digest("archive", sha256), fill, "unpacked")
