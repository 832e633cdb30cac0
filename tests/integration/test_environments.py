"""No job can change what later jobs build with, with no sandbox too."""

import pytest

from cubake import files
from helpers import build, cubake, scripted, unzip

RECIPE = """
matrix.toolchain = "cpu"
build.pypi = "six"
wheel.requires = "iniconfig"
"""
SITE = "$VIRTUAL_ENV/lib/python3.12/site-packages"
NOTE = f"cat {SITE}/six.py > scripted/seen"


@pytest.fixture(scope="module")
def own(tmp_path_factory, cache):
    """Variables for a cache whose Python packages and environments may be damaged."""
    root = tmp_path_factory.mktemp("damaged")
    (root / "CACHEDIR.TAG").write_bytes((cache / "CACHEDIR.TAG").read_bytes())
    for area in ("conda", "mutex", "repodata"):
        (root / area).symlink_to((cache / area).resolve())
    yield {"CUBAKE_CACHE": str(root)}
    files.remove(root)


def test_a_build_that_changes_a_package_fails_and_the_next_gets_the_locked_one(tmp_path, own):
    patching = scripted(tmp_path / "patching", f"echo '# patched' >> {SITE}/six.py", RECIPE)
    run = build(patching, "--no-sandbox", "--no-check", env=own, expect=1)
    assert "six.py changed while the job ran" in run.stderr
    assert not list(patching.glob("dist/wheelhouse/*"))

    later = build(scripted(tmp_path / "later", NOTE, RECIPE), "--no-sandbox", "--no-check", env=own)
    assert "# patched" not in (unzip(later.artifact, tmp_path) / "scripted/seen").read_text()


def test_what_a_test_stage_writes_does_not_reach_the_next_check(tmp_path, own):
    recipe = f"""{RECIPE}
    check.commands = "python -c 'import iniconfig'"
    [[test]]
    name = "careless"
    command = "echo 'raise SystemExit(1)' >> {SITE}/iniconfig/__init__.py"
    """
    folder = scripted(tmp_path, "", recipe)
    build(folder, "--no-sandbox", "--no-check", env=own)
    cubake(folder, "test", "--no-sandbox", env=own)
    assert build(folder, "--no-sandbox", env=own).job["checked"]
