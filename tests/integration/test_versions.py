"""The version is the one that the project's own tools give."""

import zipfile

from cubake import files
from helpers import build, commit, cubake, git, scripted, write

SCM = """
[build-system]
requires = ["setuptools", "setuptools-scm"]
[project]
name = "pk"
dynamic = ["version"]
[tool.setuptools_scm]
root = ".."
version_file = "pk/_version.py"
git_describe_command = "git describe --dirty --tags --long --match pk-v*"
"""
HATCH = """
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "pk"
dynamic = ["version"]
[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "pk/_version.py"
"""


def version(run):
    return run.artifact.name.split("-")[1].removesuffix("cpu")[:-1]


def member(run, name):
    with zipfile.ZipFile(run.artifact) as wheel:
        return wheel.read(name).decode()


def test_setuptools_scm_in_a_subfolder_with_its_own_describe_command(tmp_path):
    root = write(tmp_path / "repo", {"python/pyproject.toml": SCM, "python/pk/__init__.py": ""})
    commit(root)
    git(root, "tag", "pk-v1.2")
    commit(write(root, {"viewer": ""}))
    git(root, "tag", "viewer-v7.0")
    run = build(tmp_path, "repo/python", "--no-check")
    assert version(run) == "1.3.dev1"
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "shallow")
    assert "--unshallow" in build(tmp_path, "shallow/python", "-o", "x", expect=2).stderr

    git(root, "tag", "pk-v1.3")
    cubake(tmp_path, "verify", run.artifact, "--source", "repo/python")
    assert version(build(tmp_path, "repo/python", "--no-check")) == "1.3"
    write(root, {"python/pk/new.py": ""})
    assert version(build(tmp_path, "repo/python", "--no-check")) == "1.4.dev0"


def test_hatch_vcs_sees_a_later_tag_on_a_cached_git_source(tmp_path):
    root = write(tmp_path / "repo", {"pyproject.toml": HATCH, "pk/__init__.py": ""})
    commit(root)
    git(root, "tag", "v1.0")
    rev = commit(write(root, {"pk/a.py": ""}))
    recipe = f'schema = 1\nsource = {{ git = "{root.as_uri()}", rev = "{rev}" }}'
    folder = write(tmp_path / "recipe", {"recipe.toml": recipe})
    assert version(build(folder, "--no-check")) == "1.1.dev1"
    git(root, "tag", "v2.0")
    assert version(build(folder, "--no-check")) == "2.0"
    assert build(folder, "--no-check", "--offline").job["status"] == "cached"


def test_two_clones_of_a_commit_give_the_same_bytes(tmp_path):
    root = scripted(tmp_path / "a", "git log -1 --format='%H %h' > scripted/commit")
    commit(root)
    git(root, "tag", "v0.1")
    rev = commit(write(root, {"README": ""}))
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "b")
    git(tmp_path / "b", "checkout", "-b", "other")
    first, second = (build(tmp_path / name, "--no-check", "--no-cache") for name in "ab")
    assert member(first, "scripted/commit").split() == [rev, rev[:7]]
    assert files.sha256(first.artifact) == files.sha256(second.artifact)

    git(root, "commit", "--allow-empty", "-m", "Later")
    assert rev in cubake(tmp_path, "verify", second.artifact, "--source", root, expect=2).stderr
    assert git(root, "rev-parse", "HEAD") in member(build(root, "--no-check"), "scripted/commit")
