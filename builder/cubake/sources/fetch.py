"""A job's source: fetched once, kept in the cache by content, and copied for each build."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cubake import files, process
from cubake.cache.cache import Cache
from cubake.errors import CubakeError, InputError
from cubake.formats import archives
from cubake.log import JobLog
from cubake.network import download
from cubake.plan.job import Job
from cubake.redaction import redact
from cubake.sources import git, leftovers, lfs
from cubake.sources import local as tree
from cubake.sources.local import SourceFiles
from cubake.spec.workspace import WORKSPACE_FILE


@dataclass(frozen=True)
class SourceTree:
    folder: Path
    """In the cache: read it, never write to it."""
    digest: str

    def copy_to(self, target: Path, epoch: int) -> None:
        """A copy whose times and modes are the same for everyone."""
        _copy({name: self.folder / name for name in tree.list_all(self.folder, ())}, target)
        for path in (target, *target.rglob("*")):
            os.utime(path, (epoch, epoch), follow_symlinks=False)


def date_for_building(folder: Path, epoch: int) -> None:
    """Date a copy of the source, so that build tools take no generated file for up to date."""
    for path in files.walk(folder):
        if not path.is_symlink():
            with path.open("rb") as stream:
                head = stream.read(512)
            time = leftovers.modification_time(path.relative_to(folder).as_posix(), head, epoch)
            os.utime(path, ns=(time, time))


def fetch_source(
    job: Job, cache: Cache, skip: Collection[Path], git_lfs: Callable[[], Path], log: JobLog
) -> tuple[SourceTree, SourceFiles | None]:
    """Return the job's source, and for a local folder, where its files came from."""
    source = job.settings.source
    if source.pypi or source.url:
        root = archives.top_folder(_downloaded(job, cache, log))
        return _fetched(root, source.sha256 or "", source.exclude, cache), None
    if source.git:
        return _checked_out(job, cache, git_lfs, log), None
    root = (job.recipe.folder / (source.path or ".")).resolve()
    if root.is_file():
        sha256 = files.sha256(root)
        if source.sha256 not in (None, sha256):
            raise InputError(
                f"{root.name} has sha256 {sha256}, not {source.sha256}",
                "restore the archive; change source.sha256 only if you trust this one",
                job.recipe.document.locate("source", "sha256"),
            )
        unpacked = cache.folder(
            "unpacked", sha256, lambda to: archives.unpack(root, to, root.name), content_hash
        )
        return _fetched(archives.top_folder(unpacked), sha256, source.exclude, cache), None
    found = tree.list_source(root, source.exclude, {*skip, *own_files(job)})
    return _snapshot(root, found.paths, cache), found


def git_address(job: Job) -> str:
    """Return `source.git`, with a folder made absolute."""
    address = job.settings.source.git or ""
    return str(folder.resolve()) if (folder := job.recipe.folder / address).exists() else address


def local(
    root: Path, exclude: Sequence[str], cache: Cache, skip: Collection[Path] = ()
) -> SourceTree:
    return _snapshot(root, tree.list_source(root, exclude, skip).paths, cache)


def content_hash(folder: Path) -> str:
    """A damaged source would give a wrong artifact with no error, so its content is checked."""
    return tree.content_digest(folder, tree.list_all(folder, ()))


def recipe_files(job: Job, cache: Cache, skip: Collection[Path]) -> SourceTree:
    """The recipe's folder, for commands that use `{dir.recipe}`."""
    return local(job.recipe.folder, (), cache, {*skip, *own_files(job)})


def _downloaded(job: Job, cache: Cache, log: JobLog) -> Path:
    """The cache goes by hash, so it notes where each file came from. Otherwise a recipe with a
    new version and the old hash would build the old source under the new name."""
    source = job.settings.source
    sha256, addresses = source.sha256 or "", list(map(job.fill, source.url))
    what = source.pypi or redact(addresses[0]).rpartition("/")[2]

    def urls() -> list[str]:
        return addresses or download.sdist_urls(what)

    def unpack(folder: Path) -> None:
        archives.unpack(download.download(urls, sha256, what, cache, log), folder, what)

    note, known = cache.area("downloads") / f"{sha256}.origins", set()
    with suppress(FileNotFoundError):
        known = set(note.read_text(errors="replace").split())
    origins = {files.digest(origin) for origin in addresses or [what]}
    if known.isdisjoint(origins):
        if cache.offline and known:
            raise CubakeError(
                f"{what} is not in the cache, where source.sha256 is that of another download",
                "if you changed the version, change the hash too; else run `cubake fetch` first",
            )
        download.download(urls, sha256, what, cache, log, again=True)
    folder = cache.folder("unpacked", sha256, unpack, content_hash)
    # Written each time, or pruning would take it first.
    files.write_text(note, "\n".join(sorted(known | origins)))
    return folder


def _checked_out(job: Job, cache: Cache, git_lfs: Callable[[], Path], log: JobLog) -> SourceTree:
    source, address = job.settings.source, git_address(job)
    rev = source.rev or ""

    def fill(folder: Path) -> None:
        if cache.offline and not address.startswith("/"):
            raise CubakeError(f"commit {rev} is not in the cache", "run `cubake fetch` first")
        try:
            git.clone(address, rev, folder, log)
            if set(lfs.find_pointers(folder)) & set(tree.list_all(folder, source.exclude)):
                git.pull_large_files(address, folder, git_lfs(), source.exclude, log)
        finally:
            git.remove_repositories(folder)

    root = cache.folder("unpacked", files.digest(rev, source.exclude)[:40], fill, content_hash)
    for link in filter(Path.is_symlink, map(root.joinpath, tree.list_all(root, source.exclude))):
        if not Path(os.path.realpath(link)).is_relative_to(root):
            raise InputError(
                f"{link.relative_to(root)} is a link that leads out of the repository",
                "name it in source.exclude",
                job.recipe.document.locate("source", "git"),
            )
    return _fetched(root, rev, source.exclude, cache)


def _fetched(root: Path, identity: str, exclude: Sequence[str], cache: Cache) -> SourceTree:
    if not exclude:
        return SourceTree(root, identity)
    return _snapshot(root, {name: root / name for name in tree.list_all(root, exclude)}, cache)


def own_files(job: Job) -> list[Path]:
    """They count in a digest by what they mean for the job, and one may hold a password."""
    own = [job.recipe.lock, Path(job.recipe.document.origin)] if job.recipe.lock else []
    source = (job.recipe.folder / (job.settings.source.path or ".")).resolve()
    return [*own, job.recipe.folder / WORKSPACE_FILE, source / WORKSPACE_FILE]


def _snapshot(root: Path, paths: Mapping[str, Path], cache: Cache) -> SourceTree:
    paths = dict(sorted(paths.items()))
    digest = tree.digest_of(paths)

    def fill(folder: Path) -> None:
        _copy(paths, folder)
        if tree.content_digest(folder, list(paths)) != digest:
            raise CubakeError(f"{root} changed while it was being read", "run the command again")

    return SourceTree(cache.folder("sources", digest, fill, content_hash), digest)


def _copy(paths: Mapping[str, Path], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name, original in paths.items():
        process.check_stop()
        copy = target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy, follow_symlinks=False)
        if not copy.is_symlink():
            copy.chmod(0o755 if tree.is_executable(original) else 0o644)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)
