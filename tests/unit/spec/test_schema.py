import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from cubake.cli.main import run
from helpers import ROOT


def accepts(format, text):
    schema = json.loads((ROOT / f"docs/{format}.schema.json").read_text())
    return Draft202012Validator(schema).is_valid(tomllib.loads(text))


def test_the_generated_files_are_current(tmp_path, capsys):
    assert run(["schema", "-o", str(tmp_path)]) == 0
    for file in tmp_path.iterdir():
        stale = file.read_text() != (ROOT / "docs" / file.name).read_text()
        assert not stale, f"docs/{file.name} is stale: run `cubake schema -o docs`"
    assert run(["schema"]) == 0
    Draft202012Validator.check_schema(json.loads(capsys.readouterr().out))
    assert run(["schema", "--reference"]) == 0
    assert capsys.readouterr().out == (tmp_path / "reference.md").read_text()


@pytest.mark.parametrize(
    ("format", "glob"), [("recipe", "recipes/*/recipe.toml"), ("toolchain", "toolchains/*.toml")]
)
def test_the_shipped_files_fit(format, glob):
    fits = {file: accepts(format, file.read_text()) for file in ROOT.glob(glob)}
    assert fits and all(fits.values()), fits


@pytest.mark.parametrize(
    ("recipe", "valid"),
    [
        ('package.version = "1.0"', True),
        ('outputs = "wheel,sdist"', True),
        ('[matrix]\npython = 3.12\naxis.n = 1\nexclude = { python = "3.11" }', True),
        ('[[matrix]]\npython = ["3.11"]\n[[matrix]]\ntoolchain = "cu128"', True),
        ("[build]\narchs = 80\nforce_archs = true\nenv = { A = true, B = 1 }", True),
        ('[[override]]\nwhen.python = "3.*"\nappend.build.pypi = "cython"', True),
        ("colour = 1", False),
        ('build.arch = "80"', False),
        ('outputs = "egg"', False),
        ("build.force_archs = []", False),
        ('package.version.path = "v.py"', False),
        ('[matrix]\npyton = "3.12"', False),
        ('[[override]]\nbuild.archs = "80"', False),
    ],
)
def test_the_schema_agrees_with_the_reader(plan, recipe, valid):
    assert accepts("recipe", f"schema = 1\n{recipe}") == valid
    assert plan.run(recipe)[0] == (0 if valid else 2)


def test_a_workspace():
    assert accepts("workspace", 'schema = 1\nindex.torch = "https://mirror.example/whl"')
    assert not accepts("workspace", "schema = 1\nindexes = {}")
    assert not accepts("workspace", "")
