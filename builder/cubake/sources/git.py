"""Fetches one commit of a git repository, with its submodules."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from cubake import files, host, process
from cubake.errors import CommandError, CubakeError, InputError
from cubake.log import JobLog
from cubake.redaction import redact
from cubake.sources.git_command import git_environment
from cubake.sources.lfs import find_pointers
from cubake.sources.local import list_all
from cubake.sources.tree import TreeStore

_ATTEMPTS = 3
# Neither the user's settings nor the platform may change the files' bytes.
_SETTINGS = [
    *("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.hooksPath=/dev/null"),
    "core.attributesFile=/dev/null",
]


def address_of(text: str, folder: Path) -> str:
    """Return a recipe's `git` key, as an absolute path if it names a folder near `folder`."""
    return str((folder / text).resolve()) if (folder / text).exists() else text


def fetch_commit(
    address: str,
    rev: str,
    exclude: Sequence[str],
    git_lfs: Callable[[], Path] | None,
    trees: TreeStore,
    log: JobLog,
) -> str:
    """Put the commit's files into the cache, with no `.git`, and return their hash.

    Given `git_lfs`, which finds that program, it fetches the Git LFS files that are not excluded.
    """

    def fill(folder: Path) -> None:
        if trees.cache.offline and not address.startswith("/"):
            raise CubakeError(f"commit {rev} is not in the cache", "run `cubake fetch` first")
        try:
            clone(address, rev, folder, log)
            names = list_all(folder, exclude)
            if git_lfs and set(find_pointers(folder)) & set(names):
                _pull_large_files(address, folder, git_lfs(), exclude, log)
        finally:
            _remove_repositories(folder)
        for name in names:
            if not Path(os.path.realpath(folder / name)).is_relative_to(folder):
                message = f"{name} in {redact(address)} is a link that leads out of the repository"
                raise InputError(message, "name it in source.exclude")

    return trees.add(files.digest("git", rev, exclude, bool(git_lfs)), fill, "unpacked")


def clone(address: str, rev: str, folder: Path, log: JobLog, *, history: bool = False) -> None:
    """Check the commit out in the new `folder`; with `history`, with its ancestors and tags."""
    git = _runner(address, folder, log)
    folder.mkdir(parents=True)
    try:
        git("init", "--quiet", f"--object-format={'sha256' if len(rev) == 64 else 'sha1'}")
        git("remote", "add", "origin", address)
        try:
            git("fetch", "--quiet", "--tags" if history else "--depth=1", "origin", rev)
        except CommandError:  # not every server gives a commit by its hash
            _retried(git, "fetch", "--quiet", "--tags", "origin")
        git("checkout", "--quiet", "--detach", rev)
        _retried(git, "submodule", "update", "--init", "--recursive")
    except CommandError as error:
        raise CubakeError(
            f"commit {rev} of {redact(address)} could not be fetched:\n{error.output.strip()}",
            "check `git` and `rev`, and that the commit was pushed",
        ) from None


def _pull_large_files(
    address: str, folder: Path, lfs: Path, exclude: Sequence[str], log: JobLog
) -> None:
    """Replace the Git LFS pointers of a clone by their files, with the program `lfs`."""
    git = _runner(address, folder, log, lfs)
    try:
        git("lfs", "install", "--local", "--skip-repo")
        _retried(git, "lfs", "pull", f"--exclude={','.join(exclude)}", "origin")
        inner = "git lfs install --local --skip-repo && git lfs pull"
        _retried(git, "submodule", "foreach", "--quiet", "--recursive", inner)
    except CommandError as error:
        raise CubakeError(
            f"the Git LFS files of {redact(address)} could not be fetched:\n{error.output.strip()}",
            "name those that the build does not need in source.exclude",
        ) from None


def list_tags(address: str, log: JobLog) -> list[str]:
    """Ask the repository for its tags, each with its object."""
    try:
        output = _retried(_runner(address, None, log), "ls-remote", "--tags", address)
    except CommandError as error:
        raise CubakeError(
            f"the tags of {redact(address)} could not be listed:\n{error.output.strip()}",
            "the project's build reads them; --offline takes those that were last seen",
        ) from None
    return sorted(line for line in output.splitlines() if "\trefs/tags/" in line)


def _remove_repositories(folder: Path) -> None:
    """Remove each `.git` of a clone, whose settings may hold credentials."""
    for made in list(folder.rglob(".git")):
        files.remove(made)


def _runner(
    address: str, folder: Path | None, log: JobLog, lfs: Path | None = None
) -> Callable[..., str]:
    """Return a function that runs this machine's git, which knows the user's credentials."""
    program = host.program("git")
    if program is None:
        raise CubakeError("a git repository needs git, which is not on PATH", "install git")
    env, settings = git_environment(), list(_SETTINGS)
    if lfs:
        env["PATH"] = f"{env.get('PATH', '')}:{lfs.parent}"
    else:
        env["GIT_LFS_SKIP_SMUDGE"] = "1"  # or the files would depend on what the user installed
    if address.startswith(("/", "file:")):
        settings.append("protocol.file.allow=always")  # its submodules are local too
    options = [word for setting in settings for word in ("-c", setting)]

    def git(*arguments: str) -> str:
        command = [program, *options, *arguments]
        return process.run(command, env=env, log=log, cwd=folder, shown=["git", *arguments])

    return git


def _retried(git: Callable[..., str], *arguments: str) -> str:
    for attempt in range(1, _ATTEMPTS):
        try:
            return git(*arguments)
        except CommandError:
            time.sleep(0.5 * attempt)
    return git(*arguments)
