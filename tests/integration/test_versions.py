"""The version is the one that the project's own tools give."""

import tarfile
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


def test_versioneer_and_uncommitted_edits_never_give_the_release(tmp_path):
    pyproject = """
    [build-system]
    requires = ["setuptools", "versioneer[toml]"]
    build-backend = "setuptools.build_meta"
    [tool.versioneer]
    VCS = "git"
    style = "pep440"
    versionfile_source = "pk/_version.py"
    versionfile_build = "pk/_version.py"
    tag_prefix = "v"
    """
    setup = """
    import setuptools, versioneer
    version, commands = versioneer.get_version(), versioneer.get_cmdclass()
    setuptools.setup(name="pk", version=version, cmdclass=commands, packages=["pk"])
    """
    commit(write(tmp_path, {"pyproject.toml": pyproject, "setup.py": setup, "pk/_version.py": ""}))
    git(tmp_path, "tag", "v1.0")
    short = git(tmp_path, "rev-parse", "--short", "HEAD")
    run = build(write(tmp_path, {"pk/_version.py": "# edited"}), "--no-check")
    assert version(run) == f"1.0.post0.dev0+0.g{short}.dirty"
    assert f'"version": "{version(run)}"' in member(run, "pk/_version.py")
    rev = commit(tmp_path)
    assert version(build(tmp_path, "--no-check")) == f"1.0+1.g{rev[:7]}"


def test_a_nightly_reports_its_version_and_its_sdist_builds_as_it(tmp_path):
    pyproject = '[project]\nname = "pk"\nversion = "1.0"\n[tool.other]\npython_version = "1.0"\n'
    module = '__version__ = "1.0"\nPROTOCOL = "1.0"\n'
    write(tmp_path / "p", {"pyproject.toml": pyproject, "pk/__init__.py": module})
    nightly = ["--set", "package.version-suffix=.dev{date}", "--date=20260102", "--no-check"]
    run = build(tmp_path, "p", *nightly, "--set", "outputs=wheel,sdist")
    wheel, sdist = (tmp_path / "dist" / job["artifacts"][0]["path"] for job in run.json["jobs"])
    with zipfile.ZipFile(wheel) as archive:
        stamped = module.replace("1.0", "1.0.dev20260102", 1)
        assert archive.read("pk/__init__.py").decode() == stamped
    with tarfile.open(sdist) as archive:
        text = archive.extractfile("pk-1.0.dev20260102/pyproject.toml").read().decode()
        assert text == pyproject.replace("1.0", "1.0.dev20260102", 1)


def test_a_nightly_of_a_version_from_git_reports_its_version(tmp_path):
    commit(write(tmp_path, {"pyproject.toml": HATCH, "pk/__init__.py": ""}))
    git(tmp_path, "tag", "v1.0")
    run = build(tmp_path, "--set", "package.version-suffix=.dev7", "--no-check")
    exec(member(run, "pk/_version.py"), names := {})
    assert (names["__version__"], names["version_tuple"]) == ("1.0.dev7", (1, 0, "dev7"))


def test_a_version_that_a_command_changes_is_the_packages(tmp_path):
    write(tmp_path, {"pyproject.toml": '[project]\nname = "pk"\nversion = "1.0"', "pk.py": ""})
    run = build(tmp_path, "--set", "build.before=sed -i s/1.0/2.0/ pyproject.toml", "--no-check")
    assert version(run) == "2.0"


def test_a_back_end_that_never_stops_asking_is_stopped(tmp_path):
    backend = (scripted(tmp_path, "true") / "backend.py").read_text()
    backend += """
def get_requires_for_build_wheel(config_settings=None):
    from importlib.util import find_spec
    return ["iniconfig" if find_spec("six") else "six"]
"""
    error = build(write(tmp_path, {"backend.py": backend}), expect=1).stderr
    assert "asks for other build requirements each time" in error
