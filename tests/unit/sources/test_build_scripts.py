import pytest

from cubake.sources.build_scripts import find_git_use, needs_folder
from helpers import write


@pytest.mark.parametrize(
    ("name", "text", "repository", "tags", "pattern"),
    [
        ("pyproject.toml", 'requires = ["hatch-vcs"]', True, True, "*"),
        ("setup.cfg", "[versioneer]\ntag_prefix = pk-", True, True, "pk-*"),
        ("setup.py", 'run(["git", "describe", "--match", "v*"])', True, True, "v*"),
        ("cmake/deep/rev.cmake", "COMMAND ${GIT_EXECUTABLE} rev-parse HEAD", True, False, "*"),
        ("src/pk/ver.py", "run('git describe')", True, True, "*"),
        ("vendor/version.py", "run('git describe')", True, False, "*"),
        ("tools/stamp", "cat .git/HEAD", True, False, "*"),
        ("setup.py", 'url = "https://example.invalid/a.git"  # use git', False, False, "*"),
        ("README.md", "git clone it", False, False, "*"),
        (".github/workflows/ci.yml", "run: git describe", False, False, "*"),
    ],
)
def test_what_a_build_asks_of_git(tmp_path, name, text, repository, tags, pattern):
    use = find_git_use(write(tmp_path, {name: text}))
    assert (use.reads_repository, use.reads_tags, use.tag_pattern) == (repository, tags, pattern)


def test_a_folder_is_needed_if_a_script_names_it_or_a_package_holds_it(tmp_path):
    scripts = {"setup.py": 'glob("vendor/*/*.c"); extras = ["docs"]', "pk/__init__.py": ""}
    write(tmp_path, scripts)
    folders = ["vendor/dep", "pk/data", "docs/theme", "website"]
    assert [name for name in folders if needs_folder(tmp_path, name)] == ["vendor/dep", "pk/data"]
