"""Versions that come from git, for a copy of the source that has no `.git`."""

from pathlib import Path

from cubake import host, process

ARCHIVAL = ".git_archival.txt"


def describe(folder: Path) -> str | None:
    """The commit, in the file that setuptools-scm and its kin read in a git archive."""

    def git(*arguments: str) -> str:
        return (process.ask(["git", *arguments], env=host.environment(), cwd=folder) or "").strip()

    node, _, date = git("log", "-1", "--no-show-signature", "--format=%H %cI").partition(" ")
    if not node:
        return None
    name = git("describe", "--tags", "--long", "--abbrev=9", "--match=*[0-9]*")
    name = name or f"0.0-{git('rev-list', '--count', 'HEAD')}-g{node[:9]}"
    return f"node: {node}\nnode-date: {date}\ndescribe-name: {name}\n"
