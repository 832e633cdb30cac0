"""Makes the `.git` folder that a build sees, so that the project's own tools find its version.

It holds the commit with its ancestors and their tags, and the files of that commit alone. It has
no branch, remote, hook or setting of the user's, so every clone of a commit gives the same answers.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cubake import files
from cubake.errors import InputError, Location
from cubake.sources.checkout import Checkout
from cubake.sources.git_command import git, git_names

# The usual length of a short hash grows with the clone's size. Finding renames reads old files.
_CONFIG = """\
[core]
repositoryformatversion = 1
abbrev = 7
excludesFile = .git/ignored
[extensions]
objectformat = {format}
[diff]
renames = false
[status]
renames = false
"""
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class GitState:
    """All that decides what git answers in a build."""

    commit: str
    tags: Mapping[str, str]
    """By name, the object of each tag on the commit or on an ancestor."""
    boundary: tuple[str, ...]
    """The commits at which a shallow clone's history is cut off."""
    edits: tuple[str, ...]
    """The names, from the repository's top, of the files that git is to see as changed."""
    submodules: Mapping[str, "GitState"]


def read_state(checkout: Checkout, within: Path, edits: Collection[str]) -> GitState:
    """Read the state of `checkout`, and of its submodules under the folder `within`."""
    top, submodules = checkout.top, {}
    for name in checkout.submodules:
        if (top / name).is_relative_to(within) and (inner := checkout.inner(name)):
            own = [edit.removeprefix(f"{name}/") for edit in edits if edit.startswith(f"{name}/")]
            submodules[name] = read_state(inner, inner.top, own)
    shallow = top / git(top, "rev-parse", "--git-path", "shallow").strip()
    cut = set(shallow.read_text().split()) if shallow.exists() else set()
    boundary = cut.intersection(git(top, "rev-list", "HEAD", "--").split()) if cut else cut
    return GitState(
        commit=checkout.commit or "",
        tags=tags_of(checkout, "--merged=HEAD"),
        boundary=tuple(sorted(boundary)),
        edits=tuple(sorted(edits)),
        submodules=submodules,
    )


def tags_of(checkout: Checkout, condition: str) -> dict[str, str]:
    """Return the objects, by name, of the tags that meet an option of `git for-each-ref`."""
    layout = "--format=%(refname:strip=2) %(objectname)"
    lines = git(checkout.top, "for-each-ref", layout, condition, "refs/tags").splitlines()
    return dict(line.split(" ") for line in lines)


def nearest_tag(checkout: Checkout, state: GitState, pattern: str) -> str | None:
    """Return the tag that a version would be counted from, if the history has one."""
    options = ["--tags", "--abbrev=0", "--always", f"--match={pattern}"]
    if pattern == "*":
        options[-1] = "--match=*[0-9]*"
    found = git(checkout.top, "describe", *options, "HEAD").strip()
    return found if found in state.tags else None


def tags_beside(checkout: Checkout, tag: str) -> list[str]:
    """Return the names that could be versions among the tags on the commit of `tag`."""
    names = tags_of(checkout, f"--points-at=refs/tags/{tag}^{{commit}}")
    return sorted(name for name in names if name == tag or any(map(str.isdigit, name)))


def require_history(checkout: Checkout, state: GitState, tag: str | None) -> None:
    """Refuse a shallow clone that lacks a part of the way from the commit to `tag`."""
    if not state.boundary:
        return
    if tag:
        since = git(checkout.top, "rev-list", f"refs/tags/{tag}..HEAD", "--").split()
        if not set(since) & set(state.boundary):
            return
    raise InputError(
        "is a shallow clone without the tag that the project's version is counted from",
        "run `git fetch --unshallow --tags`; in CI, set fetch-depth: 0 or GIT_DEPTH: 0; "
        "or set package.version",
        Location(checkout.top),
    )


def export_repository(checkout: Checkout, state: GitState, target: Path) -> None:
    """Write `target/.git`, and the same for each submodule at its place under `target`."""
    folder = target / ".git"
    config = _CONFIG.format(format="sha256" if len(state.commit) == 64 else "sha1")
    refs = "".join(f"{id} refs/tags/{name}\n" for name, id in sorted(state.tags.items()))
    # An empty folder would be lost in a copy, and git does not know a repository without `refs`.
    texts = {"HEAD": f"{state.commit}\n", "config": config, "packed-refs": refs, "refs/.keep": ""}
    # What patches and the build add is no edit. Not in info/exclude, which some back ends read.
    texts["ignored"] = "*\n"
    if state.boundary:
        texts["shallow"] = "".join(f"{commit}\n" for commit in state.boundary)
    if state.submodules:
        texts["config"] += "[submodule]\nactive = .\n"
    for name, text in texts.items():
        files.write_text(folder / name, text)
    _pack_objects(checkout, state, folder / "objects")
    _write_index(state, target)
    for name, inner_state in state.submodules.items():
        if inner := checkout.inner(name):
            export_repository(inner, inner_state, target / name)


def _pack_objects(checkout: Checkout, state: GitState, objects: Path) -> None:
    top, plain = checkout.top, {"GIT_NO_REPLACE_OBJECTS": "1"}
    listing = ["rev-list", "--objects", "--no-object-names", "--stdin"]
    tips = "".join(f"{id}\n" for id in (state.commit, *state.tags.values()))
    wanted = git(top, *listing, "--filter=blob:none", input=tips, env=plain)
    wanted += git(top, *listing, "--no-walk", input=f"{state.commit}\n", env=plain)
    (objects / "pack").mkdir(parents=True)
    # git writes a new pack into its own object folder first, which must not be the user's.
    theirs = top / git(top, "rev-parse", "--git-path", "objects").strip()
    env = {
        "GIT_OBJECT_DIRECTORY": str(objects),
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": _quoted(theirs),
    }
    git(top, "pack-objects", "--quiet", str(objects / "pack/pack"), input=wanted, env=plain | env)


def _quoted(path: Path) -> str:
    """Quote a path for one of git's lists, which a colon would split."""
    return '"{}"'.format(str(path).replace("\\", "\\\\").replace('"', '\\"'))


def _write_index(state: GitState, target: Path) -> None:
    """Have git see the user's own edits, and no others.

    The build's copy is patched, and lacks the excluded files and the rest of the repository.
    """

    def update(*options: str, lines: Iterator[str]) -> None:
        text = "".join(f"{line}\0" for line in lines)
        git(target, "update-index", "-z", *options, input=text, env=_NO_SETTINGS)

    git(target, "read-tree", "HEAD", env=_NO_SETTINGS)
    tracked = set(git_names(target, "ls-files"))
    # The folders above an edit count too, since one of them may be a submodule.
    edited = {str(p) for edit in state.edits for p in (edit, *PurePosixPath(edit).parents)}
    update("--assume-unchanged", "--stdin", lines=iter(sorted(tracked - edited)))
    new = (
        edit
        for edit in state.edits
        if tracked.isdisjoint(map(str, (edit, *PurePosixPath(edit).parents)))
    )
    empty = git(target, "hash-object", "-w", "--stdin", env=_NO_SETTINGS).strip()
    update("--index-info", lines=(f"100644 {empty}\t{name}" for name in new))
