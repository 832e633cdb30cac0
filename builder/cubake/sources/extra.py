"""Fetches a recipe's `[[source.extra]]` tables, and puts each into its folder of the source."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from cubake import files
from cubake.errors import InputError
from cubake.log import JobLog
from cubake.network.download import download
from cubake.plan.job import Job
from cubake.sources import archive, git
from cubake.sources.local import list_all, list_source
from cubake.sources.tree import TreeStore
from cubake.spec.recipe import ExtraSource
from cubake.spec.sdist import SUFFIXES


def fetch_extra(
    job: Job,
    extra: ExtraSource,
    trees: TreeStore,
    skip: Collection[Path],
    git_lfs: Callable[[], Path],
    log: JobLog,
) -> tuple[str, str]:
    """Put one extra source into the cache. Return its tree's hash, and what identifies it."""
    if extra.git:
        address = git.address_of(extra.git, job.recipe.folder)
        found = git.fetch_commit(address, extra.rev or "", (), git_lfs, trees, log)
    elif urls := list(map(job.fill, extra.url)):
        name, sha256 = PurePosixPath(unquote(urlsplit(urls[0]).path)).name, extra.sha256 or ""
        if name.endswith(SUFFIXES):
            found = archive.unpack_download(urls, lambda: urls, sha256, name, trees, log)
        else:
            file = download(lambda: urls, sha256, name, trees.cache, log)
            found = trees.add_files({name or "file": file})
    elif (path := (job.recipe.folder / (extra.path or ".")).resolve()).is_dir():
        found = trees.add_files(list_source(path, (), skip).paths)
    elif (sha256 := files.sha256(path)) == (extra.sha256 or sha256):
        if path.name.endswith(SUFFIXES):
            return archive.unpack_file(path, sha256, trees), sha256
        return trees.add_files({path.name: path}), sha256
    else:
        where = job.recipe.document.locate("source", "extra")
        raise InputError(
            f"{path.name} has sha256 {sha256}, not {extra.sha256}", "restore it", where
        )
    return found, found


def with_extras(job: Job, source: str, extras: Mapping[str, str], trees: TreeStore) -> str:
    """Return the hash of the tree `source` with each tree of `extras` in its folder."""

    def fill(root: Path) -> None:
        trees.copy(source, root, 0)
        for folder, content in extras.items():
            target = root / (job.settings.source.subdir or ".") / folder
            names = list_all(trees.path(content), ())
            taken = [
                name for name in names if (target / name).exists() or (target / name).is_symlink()
            ]
            if taken or not target.resolve().is_relative_to(root.resolve()):
                raise InputError(
                    f"the source already has {PurePosixPath(folder, *taken[:1])}",
                    "choose another folder, or name what is there in source.exclude",
                    job.recipe.document.locate("source", "extra"),
                )
            trees.copy(content, target, 0)

    return trees.add(files.digest(source, list(extras.items()), job.settings.source.subdir), fill)
