"""Which entries a build keeps, and how a test finds their jobs. Nothing is compiled here."""

from pathlib import Path

import pytest

from cubake import files
from cubake.cli.selectors import Selectors, planned, selected
from cubake.commands.test_matching import Matcher
from cubake.dist.entries import begin_build, end_build, entry_of
from cubake.dist.read import read_dist
from cubake.dist.write import DistFolder
from cubake.errors import InputError
from cubake.plan.recipes import find_recipes
from cubake.records.manifest import Artifact
from helpers import write

PROJECT = '[project]\nname = "{}"\nversion = "1.0"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"cubake.toml": "schema = 1"}))


def recipe(text, name="ops", folder="."):
    write(
        Path(folder), {"pyproject.toml": PROJECT.format(name), "recipe.toml": f"schema=1\n{text}"}
    )


def build(*recipes, source="first", fails=False, **selectors):
    """Run a build's bookkeeping, and give the jobs that dist/ then lists."""
    plan, workspace = planned(recipes, Selectors(**selectors))
    output, results = DistFolder(Path("dist"), None), []
    begin_build(plan, output)
    for job in plan.jobs:
        path, file = f"wheelhouse/{job.slug}.whl", write(Path(), {"made": job.id}) / "made"
        made = [] if fails else [Artifact(kind="wheel", path=path, sha256=files.sha256(file))]
        results.append(entry_of(job, "failed" if fails else "built", artifacts=made, source=source))
        output.add(job, results[-1], {path: file})
    end_build(plan, results, workspace, output)
    return [f"{job.recipe} {job.axes['python']}" for job in output.read().jobs]


def match(*recipes, **selectors):
    selection, workspace = selected(Selectors(**selectors), building=False)
    matcher = Matcher(find_recipes(recipes, Path.cwd(), Path.cwd()), workspace, selection, None)
    matcher.require_all_planned(built := read_dist(Path("dist")))
    return matcher.match(built)


def wheels():
    return len(list(Path("dist").glob("wheelhouse/*")))


@pytest.mark.parametrize("selectors", [{}, {"python": ["3.13"]}])
def test_a_job_that_left_the_matrix_is_unlisted_and_deleted_after_a_success(selectors):
    recipe('matrix.python = ["3.11", "3.12"]')
    build()
    recipe('matrix.python = ["3.12", "3.13"]')
    with pytest.raises(InputError, match="no longer has that job"):
        match()
    assert (build(fails=True, **selectors), wheels()) == (["ops 3.12", "ops 3.13"], 2)
    assert (build(**selectors), wheels()) == (["ops 3.12", "ops 3.13"], 2)
    assert not list(Path("dist").glob("wheelhouse/*3.11*"))


@pytest.mark.parametrize("text", ["", 'matrix.python = ["3.11", "3.12"]'])
def test_narrowed_builds_add_up_until_the_whole_is_built_from_another_source(text):
    recipe(text)
    build(python=["3.11"])
    build(set=["matrix.python=3.13"])
    assert build(python=["3.12"], source="second") == ["ops 3.11", "ops 3.12", "ops 3.13"]
    assert "ops 3.13" in build()
    assert "ops 3.13" not in build(source="second")


def test_jobs_of_a_renamed_or_removed_recipe_go_and_those_of_others_stay():
    for name in ("a", "b", "c"):
        recipe('matrix.python = "3.12"', name, f"recipes/{name}")
    recipe('matrix.python = "3.12"', "old", "app")
    build("a", "b", "c", "app")
    files.remove(Path("recipes/b"))
    recipe('matrix.python = "3.12"', "new", "app")
    assert build("app") == ["a 3.12", "c 3.12", "new 3.12"]


def test_a_job_that_only_another_needs_stays_and_is_tested():
    recipe("", "lib", "recipes/lib")
    recipe('matrix.python = "3.10"\nbuild.recipes = "lib"', "app", "recipes/app")
    build("app")
    assert {"lib 3.10", "app 3.10"} < set(build("lib", source="second"))
    assert len(match()[1]) == 3


def test_a_test_installs_the_one_wheel_that_serves_every_python():
    recipe('wheel.abi = "abi3"', "lib", "recipes/lib")
    recipe('matrix.python = ["3.11", "3.12"]\nbuild.recipes = "lib"', "app", "recipes/app")
    build("app")
    found, (job,) = match("app", python=["3.12"])
    assert job.dependencies[0].id in {other.id for other in found}


def test_a_build_that_dies_leaves_no_earlier_file_to_publish():
    recipe("")
    build()
    begin_build(planned([], None)[0], DistFolder(Path("dist"), None))
    with pytest.raises(InputError, match="failed or was skipped"):
        read_dist(Path("dist"))
    assert wheels() == 1


def test_a_job_is_planned_again_with_the_options_of_its_build_but_no_secret():
    recipe("")
    secrets = ["build.env.PLAIN=s3cret", "vars.api_token=s3cret", "vars.u=https://a:s3cret@h/x"]
    options = {"python": ["3.11"], "arch": ["80"], "date": "20200102"}
    build(set=["wheel.name=other", *secrets], **options)
    assert "s3cret" not in Path("dist/manifest.json").read_text()
    (job,) = match(set=["check.imports=given"])[1]
    assert (job.cell.python, job.wheel_name, job.date) == ("3.11", "other", "20200102")
    assert (list(map(str, job.archs)), job.settings.check.imports) == (["80"], ("given",))
    assert not match(python=["3.12"])[1]


def test_a_bare_wheel_that_no_job_makes_is_not_passed_over():
    recipe('matrix.python = "3.12"')
    write(Path("dist"), {"ops-1.0+cpu-cp311-cp311-linux_x86_64.whl": ""})
    with pytest.raises(InputError, match="is made by no job of the matrix"):
        match()
