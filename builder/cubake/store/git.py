"""A git repository's files at one commit, with its submodules."""

import time
from pathlib import Path

from cubake import files, host, process
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.redaction import redact
from cubake.spec.project import read_project
from cubake.store import scm

_ATTEMPTS = 3
# Neither the user's settings nor the platform may change the files' bytes.
_SETTINGS = ["core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.hooksPath=/dev/null"]


def check_out(
    address: str, rev: str, folder: Path, journal: Journal, lfs: Path | None = None
) -> None:
    """Fill the new `folder`. It uses this machine's git, which knows the user's credentials.

    With `lfs`, the git-lfs program, large files take the place of their pointers.
    """
    program = host.program("git")
    if program is None:
        raise CubakeError("a git repository needs git, which is not on PATH", "install git")
    env = {
        k: v
        for k, v in host.environment().items()
        if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    settings = list(_SETTINGS)
    if lfs:
        env["PATH"] = f"{env.get('PATH', '')}:{lfs.parent}"
    if address.startswith(("/", "file:")):
        settings.append("protocol.file.allow=always")  # its submodules are local too

    def git(*arguments: str) -> None:
        options = [word for setting in settings for word in ("-c", setting)]
        process.run(
            [program, *options, *arguments],
            env=env | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            journal=journal,
            cwd=folder,
            shown=["git", *arguments],
        )

    def retried(*arguments: str) -> None:
        for attempt in range(1, _ATTEMPTS):
            try:
                return git(*arguments)
            except CommandError:
                time.sleep(0.5 * attempt)
        return git(*arguments)

    folder.mkdir(parents=True)
    try:
        git("init", "--quiet", *["--object-format=sha256"] * (len(rev) == 64))
        git("remote", "add", "origin", address)
        try:
            git("fetch", "--quiet", "--depth=1", "origin", rev)
        except CommandError:  # not every server gives a commit by its hash
            retried("fetch", "--quiet", "--tags", "origin")
        git("checkout", "--quiet", "--detach", rev)
        retried("submodule", "update", "--init", "--recursive")
        if lfs:
            git("lfs", "install", "--local", "--skip-repo")
            retried("lfs", "pull", "origin")
        if read_project(folder).version_from_git:
            retried(
                "fetch",
                "--quiet",
                "--tags",
                *["--unshallow"] * (folder / ".git/shallow").exists(),
                "origin",
            )
            files.write_text(folder / scm.ARCHIVAL, scm.describe(folder) or "")
    except CommandError as error:
        raise CubakeError(
            f"commit {rev} of {redact(address)} could not be fetched:\n{error.output.strip()}",
            "check `git` and `rev`, and that the commit was pushed",
        ) from None
    finally:
        for made in list(folder.rglob(".git")):  # its config may hold credentials
            files.remove(made)
