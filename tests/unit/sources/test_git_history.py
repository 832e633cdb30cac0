import shutil

import pytest

from cubake.errors import InputError
from cubake.sources import git_history
from cubake.sources.checkout import Checkout
from helpers import commit, git, write


@pytest.fixture
def origin(tmp_path):
    """Two commits after v1.0, with a submodule, a later tag on another branch, and a remote."""
    commit(write(tmp_path / "lib", {"lib.h": "1"}))
    root = write(tmp_path / "origin", {"a.c": "1", "b.c": "1"})
    commit(root)
    git(root, "tag", "-a", "v1.0", "-m", "Release")
    git(root, "submodule", "add", "../lib", "lib")
    commit(root)
    commit(write(root, {"a.c": "2"}))
    git(root, "tag", "v2.0", git(root, "commit-tree", "-p", "HEAD", "-m", "Later", "HEAD^{tree}"))
    git(root, "remote", "add", "origin", "https://user:made-up@example.invalid/a")
    return root


def exported(root, target, edits=()):
    checkout = Checkout(root)
    state = git_history.read_state(checkout, root, edits)
    git_history.export_repository(checkout, state, target)
    shutil.copytree(root, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    return target


def test_git_gives_the_same_answers_and_nothing_of_the_users(origin, tmp_path):
    copy = exported(origin, tmp_path / "copy")
    write(copy, {"a.c": "patched", "added.h": ""})
    (copy / "b.c").unlink()
    questions = ["describe --dirty", "rev-list --count HEAD", "show -s --format=%H%cI"]
    for question in (*questions, "log --format=%h -- b.c", "-C lib rev-parse HEAD"):
        assert git(copy, *question.split()) == git(origin, *question.split())
    assert (git(copy, "tag"), git(copy, "remote"), git(copy, "status", "-s")) == ("v1.0", "", "")
    assert git(copy, "submodule", "status")[:40] == git(origin, "submodule", "status")[:40]
    git(copy, "submodule", "update", "--init")
    git(copy, "archive", "-o", tmp_path / "a.tar", "HEAD")


@pytest.mark.parametrize("name", ["a.c", "new/file.c", "lib/lib.h"])
def test_an_edit_makes_it_dirty(origin, tmp_path, name):
    copy = exported(write(origin, {name: "edited"}), tmp_path / "copy", [name])
    assert git(copy, "describe", "--dirty").endswith("-dirty")


@pytest.mark.parametrize(("depth", "enough"), [(1, False), (2, False), (3, True)])
def test_a_shallow_clone_must_reach_the_tag(origin, tmp_path, depth, enough):
    git(origin, "tag", "viewer-7")
    git(tmp_path, "clone", f"--depth={depth}", origin.as_uri(), "clone")
    checkout = Checkout(tmp_path / "clone")
    state = git_history.read_state(checkout, checkout.top, ())
    tag = git_history.nearest_tag(checkout, state, "v[0-9]*")
    if enough:
        git_history.require_history(checkout, state, tag)
        copy = exported(checkout.top, tmp_path / "copy")
        assert git(copy, "describe") == git(origin, "describe")
    else:
        with pytest.raises(InputError, match="git fetch --unshallow"):
            git_history.require_history(checkout, state, tag)
