import pytest

from cubake.plan.planner import make_plan
from cubake.plan.recipes import find_recipes
from cubake.plan.selection import Selection
from cubake.spec.workspace import load_workspace


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ('package.homepage = "https://a.example\\nName: b"', "homepage: holds white space"),
        ('conda.depends = "zlib\\nxz"', "conda.depends: gives 'zlib\\nxz', which has a line break"),
        ('vars.x = "a\\n"\nimage.tags = "{vars.x}"', "which has a line break"),
        ('conda.depends = "https://ci:hunter2@host/main::zlib"', "holds a login or a token"),
        ('conda = { recipe = "m", formats = "conda,tar.bz2" }', "writes only one format"),
        ('conda.recipe = "m"\npackage.version-suffix = ".dev1"', "no effect with conda.recipe"),
    ],
)
def test_what_would_spoil_a_package_is_refused(plan, recipe, expected):
    said = plan.error(recipe)
    assert expected in said
    assert "hunter2" not in said


def jobs(folder):
    recipes = find_recipes([], folder, folder)
    return make_plan(recipes, load_workspace(folder), Selection()).jobs


def test_a_job_knows_whether_it_was_given_no_framework_on_purpose(plan):
    plan('[[matrix]]\npython = "3.11"\n[[matrix]]\npython = "3.12"\nframework = "none"')
    omitted = {job.cell.python: job.framework_omitted for job in jobs(plan.folder)}
    assert omitted == {"3.11": True, "3.12": False}


def test_appended_imports_follow_the_artifacts_own(plan):
    plan('[[override]]\nwhen = {}\nappend.check.imports = "{name}.extra"')
    assert jobs(plan.folder)[0].imports(["demo"]) == ["demo", "demo.extra"]
