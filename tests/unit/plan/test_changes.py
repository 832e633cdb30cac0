import pytest

from cubake.cli.main import run
from helpers import commit, git, write

MATRIX = 'schema = 1\n[matrix]\ntoolchain = ["cuda12.8", "cuda13.0"]\n'
FILES = {
    "cubake.toml": 'schema = 1\n[ci]\npaths = ["scripts"]\n',
    "lib/CMakeLists.txt": "project(lib)",
    "lib/docs/index.md": "",
    "patches/fix.patch": "",
    "recipes/lib/recipe.toml": MATRIX + '[source]\npath = "../../lib"\nexclude = ["docs/"]\n',
    "recipes/user/recipe.toml": MATRIX + '[build]\nrecipes = ["lib"]\n',
    "recipes/user/CMakeLists.txt": "project(user)",
    "recipes/other/recipe.toml": MATRIX + '[source]\npatches = ["../../patches/fix.patch"]\n',
    "recipes/other/CMakeLists.txt": "project(other)",
    "recipes/image/recipe.toml": 'schema = 1\n[image]\ncontainerfile = "../../Containerfile"\n',
    "Containerfile": "FROM scratch",
}
EVERY = {"lib", "user", "other", "image"}


@pytest.fixture
def changed(plan):
    base = commit(write(plan.folder, FILES))
    return lambda: plan(None, "--changed-since", base)["jobs"]


@pytest.mark.parametrize(
    ("file", "recipes"),
    [
        ("README.md", set()),
        ("lib/docs/index.md", set()),
        ("lib/new kernel ü.cu", {"lib", "user"}),
        ("recipes/lib/recipe.lock", {"lib", "user"}),
        ("recipes/lib/recipe.toml", {"lib", "user"}),
        ("recipes/user/CMakeLists.txt", {"lib", "user"}),
        ("patches/fix.patch", {"other"}),
        ("Containerfile", {"image"}),
        ("toolchains/data/base.lock", EVERY),
        ("cubake.toml", EVERY),
        ("scripts/setup.sh", EVERY),
    ],
)
def test_a_change_selects_the_jobs_that_it_reaches(plan, changed, file, recipes):
    write(plan.folder, {file: FILES.get(file, "") + "\n# changed\n"})
    assert {job["recipe"] for job in changed()} == recipes


def test_a_toolchains_lock_selects_only_its_jobs(plan, changed):
    commit(write(plan.folder, {"toolchains/cuda13.0.lock": ""}))
    assert [job["toolchain"] for job in changed()] == ["cuda13.0"] * 3


def test_a_file_that_moves_away_is_a_change(plan, changed):
    commit(write(plan.folder, {"lib/k.cu": "kernel"}))
    git(plan.folder, "mv", "lib/k.cu", "k.cu")
    assert {job["recipe"] for job in plan(None, "--changed-since=HEAD")["jobs"]} == {"lib", "user"}


def test_what_the_other_branch_did_since_is_no_change(plan, changed):
    git(plan.folder, "switch", "--quiet", "--create", "ahead")
    commit(write(plan.folder, {"lib/k.cu": ""}))
    git(plan.folder, "switch", "--quiet", "-")
    assert plan(None, "--changed-since", "ahead")["jobs"] == []


@pytest.mark.parametrize("command", ["plan", "build", "test"])
def test_selecting_nothing_is_no_error(changed, capsys, command):
    assert run([command, "--changed-since", "HEAD"]) == 0
    assert "no job's inputs have changed since HEAD" in capsys.readouterr().err


def test_another_selector_that_takes_nothing_is_still_an_error(plan, changed):
    assert "no job is selected" in plan.error(None, "--changed-since=HEAD", "--only=typo")


@pytest.mark.parametrize("ref", ["typo", "", "--all"])
def test_an_unknown_commit_is_refused(plan, changed, ref):
    assert "is not a commit" in plan.error(None, f"--changed-since={ref}")


def test_it_needs_a_repository(plan):
    assert "not in a git repository" in plan.error("", "--changed-since=HEAD")
