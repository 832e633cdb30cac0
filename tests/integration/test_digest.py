"""A job's digest changes with each of its inputs, and with nothing else."""

import os
import re
import shutil

import pytest

from helpers import ROOT, build, commit, cubake, git, scripted, without_user_namespaces, write

RECIPE = """
schema = 1
package.version-suffix = ".dev{date}"
source = { path = "../src", patches = "fix.patch" }
build = { before = "cat {dir.recipe}/extra", pypi = "six", recipes = "../needed" }
"""
PATCH = "--- /dev/null\n+++ b/note\n@@ -0,0 +1 @@\n+{}\n"
JOB = "scripted/cpu-py3.12-x86_64"


def digest(root, *arguments, **options):
    command = ["plan", "recipe", "--explain", JOB, "--date=20260101"]
    if arguments:
        command[-1:] = arguments
    found = cubake(root, *command, **options).json
    assert found["digest"], found["rebuild"]
    return found["digest"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("digest")
    commit(scripted(root / "src", "git rev-parse HEAD", files={".gitignore": "*.log"}))
    scripted(root / "needed", "true", 'package.name = "needed"')
    write(root, {"cubake.toml": "schema = 1"})
    write(root / "recipe", {"recipe.toml": RECIPE, "fix.patch": PATCH.format(1), "extra": "1"})
    run = build(root, "recipe", "--no-check", "--date=20260101")
    return root, run.json["jobs"][-1]["digest"]


def edit(name, old, new):
    def change(root):
        text, count = re.subn(old, new, (root / name).read_text())
        assert count
        (root / name).write_text(text)

    return change


def other_data(root):
    write(root, {"toolchains/data/libraries.toml": 'schema = 1\ndriver = ["libother.so*"]'})


def other_toolchain(root):
    shutil.copytree(ROOT / "toolchains", root / "toolchains")
    edit("toolchains/cpu.toml", "schema = 1", 'schema = 1\nexperimental = "new"')(root)


def other_code(root):
    shutil.copytree(ROOT / "builder/cubake", root / "code/cubake")
    (root / "code/cubake/toolchains").symlink_to(ROOT / "toolchains")
    edit("code/cubake/package/wheel.py", r"\Z", "# changed\n")(root)
    return {"env": {"PYTHONPATH": str(root / "code")}}


def nothing(root):
    write(root, {"src/ignored.log": "", "unrelated": ""})
    os.utime(root / "src/build.sh", (0, 0))
    git(root / "src", "checkout", "-b", "other")
    edit("recipe/recipe.toml", r"\Z", "# a comment\n")(root)


CHANGES = {
    "content": edit("src/build.sh", "HEAD", "@"),
    "new file": lambda root: write(root, {"src/new": ""}) and None,
    "mode": lambda root: (root / "src/build.sh").chmod(0o755),
    "commit": lambda root: git(root / "src", "commit", "--allow-empty", "-m", "Later") and None,
    "tag": lambda root: git(root / "src", "tag", "v2") or None,
    "patch": edit("recipe/fix.patch", r"\+1\n", "+2\n"),
    "recipe": edit("recipe/recipe.toml", "cat ", "tac "),
    "recipe's folder": edit("recipe/extra", "1", "2"),
    "lock": edit("recipe/recipe.lock", r'(six-\S+ = ")\w{8}', r"\g<1>00000000"),
    "needed recipe": edit("needed/build.sh", "true", ":"),
    "epoch": lambda _: {"env": {"SOURCE_DATE_EPOCH": "1800000000"}},
    "sandbox": lambda _: {"prefix": without_user_namespaces()},
    "toolchains/data": other_data,
    "toolchain": other_toolchain,
    "cubake's code": other_code,
}


@pytest.mark.parametrize("name", CHANGES)
def test_each_input_is_in_the_digest(built, tmp_path, name):
    root = shutil.copytree(built[0], tmp_path / "copy")
    assert digest(root, **CHANGES[name](root) or {}) != built[1]


def test_the_date_counts_and_the_place_times_and_branch_do_not(built, tmp_path):
    nothing(root := shutil.copytree(built[0], tmp_path / "copy"))
    assert digest(root) == built[1]
    assert digest(root, "--date=20260102") != built[1]
