"""A job's source: fetched once, kept in the cache by content, and copied for each build."""

import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cubake import files, process
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.redaction import redact
from cubake.spec.project import read_project
from cubake.spec.workspace import WORKSPACE_FILE
from cubake.store import downloads, git, scm, tree
from cubake.store.cache import Cache


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    """In the cache: read it, never write to it."""
    digest: str

    def copy_to(self, target: Path, epoch: int) -> None:
        """A copy whose times and modes are the same for everyone."""
        names = [path.relative_to(self.folder).as_posix() for path in files.walk(self.folder)]
        _copy(self.folder, names, target)
        for path in (target, *target.rglob("*")):
            os.utime(path, (epoch, epoch), follow_symlinks=False)


def fetch_source(job: Job, cache: Cache, skip: Collection[Path], journal: Journal) -> Snapshot:
    source = job.settings.source
    if source.pypi or source.url:
        root = archives.top_folder(_downloaded(job, cache, journal))
        return _fetched(root, source.sha256 or "", source.exclude, cache)
    if source.git and source.rev:
        rev, folder_named = source.rev, job.recipe.folder / source.git
        address = str(folder_named.resolve()) if folder_named.exists() else source.git

        def check_out(folder: Path) -> None:
            if cache.offline and not folder_named.exists():
                raise CubakeError(f"commit {rev} is not in the cache", "run `cubake fetch` first")
            git.check_out(address, rev, folder, journal)

        return _fetched(
            cache.folder("unpacked", rev, check_out, fingerprint), rev, source.exclude, cache
        )
    root = (job.recipe.folder / (source.path or ".")).resolve()
    if root.is_file():
        sha256 = files.sha256(root)
        if source.sha256 not in (None, sha256):
            journal.warn(f"{root.name} has sha256 {sha256}, not source.sha256. Mend or remove that")
        unpacked = cache.folder(
            "unpacked", sha256, lambda to: archives.unpack(root, to, root.name), fingerprint
        )
        return _fetched(archives.top_folder(unpacked), sha256, source.exclude, cache)
    return local(root, source.exclude, cache, {*skip, *own_files(job)}, is_source=True)


def local(
    root: Path,
    exclude: Sequence[str],
    cache: Cache,
    skip: Collection[Path] = (),
    *,
    is_source: bool = False,
) -> Snapshot:
    archival = scm.describe(root) if is_source and read_project(root).version_from_git else None
    return _snapshot(root, tree.list_files(root, exclude, skip), cache, archival)


def fingerprint(folder: Path) -> str:
    """A damaged source would give a wrong artifact with no error, so its content is checked."""
    return tree.content_digest(folder, tree.list_all(folder, ()))


def recipe_files(job: Job, cache: Cache, skip: Collection[Path]) -> Snapshot:
    """The recipe's folder, for commands that use `{dir.recipe}`."""
    return local(job.recipe.folder, (), cache, {*skip, *own_files(job)})


def _downloaded(job: Job, cache: Cache, journal: Journal) -> Path:
    """The cache goes by hash, so it notes where each file came from. Otherwise a recipe with a
    new version and the old hash would build the old source under the new name."""
    source = job.settings.source
    sha256, addresses = source.sha256 or "", list(map(job.fill, source.url))
    what = source.pypi or redact(addresses[0]).rpartition("/")[2]

    def urls() -> list[str]:
        return addresses or downloads.sdist_urls(what)

    def unpack(folder: Path) -> None:
        archives.unpack(downloads.download(urls, sha256, what, cache, journal), folder, what)

    note, known = cache.area("downloads") / f"{sha256}.origins", set()
    with suppress(FileNotFoundError):
        known = set(note.read_text(errors="replace").split())
    origins = {files.digest(redact(origin)) for origin in addresses or [what]}
    if known and known.isdisjoint(origins):
        if cache.offline:
            journal.warn(
                f"source.sha256 is that of a file from elsewhere than {what}. Offline, it is taken "
                "as it is; if you changed the version, change the hash too"
            )
            return cache.folder("unpacked", sha256, unpack, fingerprint)
        downloads.download(urls, sha256, what, cache, journal, again=True)
    folder = cache.folder("unpacked", sha256, unpack, fingerprint)
    files.write_text(
        note, "\n".join(sorted(known | origins))
    )  # each time, or pruning takes it first
    return folder


def _fetched(root: Path, identity: str, exclude: Sequence[str], cache: Cache) -> Snapshot:
    return (
        _snapshot(root, tree.list_all(root, exclude), cache)
        if exclude
        else Snapshot(root, identity)
    )


def own_files(job: Job) -> list[Path]:
    """They count in a digest by what they mean for the job, and one may hold a password."""
    own = [job.recipe.lock, Path(job.recipe.document.origin)] if job.recipe.lock else []
    source = (job.recipe.folder / (job.settings.source.path or ".")).resolve()
    return [*own, job.recipe.folder / WORKSPACE_FILE, source / WORKSPACE_FILE]


def _snapshot(
    root: Path, names: Sequence[str], cache: Cache, archival: str | None = None
) -> Snapshot:
    content = tree.content_digest(root, names)
    digest = files.digest(content, archival) if archival else content

    def fill(folder: Path) -> None:
        _copy(root, names, folder)
        if tree.content_digest(folder, names) != content:
            raise CubakeError(f"{root} changed while it was being read", "run the command again")
        if archival:
            files.write_text(folder / scm.ARCHIVAL, archival)

    return Snapshot(cache.folder("sources", digest, fill, fingerprint), digest)


def _copy(root: Path, names: Sequence[str], target: Path) -> None:
    target.mkdir(parents=True)
    for name in names:
        process.check_stop()
        original, copy = root / name, target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy, follow_symlinks=False)
        if not copy.is_symlink():
            copy.chmod(0o755 if tree.is_executable(original) else 0o644)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)
