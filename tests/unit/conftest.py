import json
import textwrap

import pytest

from cubake.cli.main import run
from helpers import write

PYPROJECT = '[project]\nname = "demo"\nversion = "1.0"\n'


class Planner:
    """`cubake plan` on a small project, in this process."""

    def __init__(self, folder, capsys):
        self.folder = write(folder, {"pyproject.toml": PYPROJECT})
        self._capsys = capsys

    def run(self, recipe, *arguments):
        if recipe is not None:
            write(self.folder, {"recipe.toml": "schema = 1\n" + textwrap.dedent(recipe).lstrip()})
        code = run(["plan", *arguments])
        out, self.stderr = self._capsys.readouterr()
        return code, out

    def __call__(self, recipe, *arguments):
        code, out = self.run(recipe, "--json", *arguments)
        assert code == 0, self.stderr
        return json.loads(out)

    def ids(self, recipe, *arguments):
        jobs = self(recipe, *arguments)["jobs"]
        return [job["id"].removeprefix("demo/").replace("-x86_64", "") for job in jobs]

    def explain(self, recipe, job, *arguments):
        return self(recipe, "--explain", f"demo/{job}", *arguments)

    def error(self, recipe, *arguments):
        code, out = self.run(recipe, *arguments)
        assert (code, out) == (2, ""), self.stderr
        return self.stderr.replace(f"{self.folder}/", "")


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cubake.host.machine", lambda: "x86_64")
    return Planner(tmp_path, capsys)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CUBAKE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
