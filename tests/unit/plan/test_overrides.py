import pytest

from helpers import write

RECIPE = """
[matrix]
toolchain = ["cuda12.8", "cuda13.0"]
[build]
archs = ["80"]
pypi = ["numpy"]
env = { A = "1", B = "2" }
[[override]]
when = { toolchain = "cuda13.*" }
build.archs = ["90", "120+ptx"]
build.env = { B = "3" }
append.build.pypi = ["cython"]
[[override]]
when = { toolchain = "cuda13.0" }
build.env.C = true
"""


def test_tables_merge_lists_are_replaced_and_append_grows(plan):
    old = plan.explain(RECIPE, "cuda12.8-py3.12-x86_64")["recipe"]["build"]
    new = plan.explain(RECIPE, "cuda13.0-py3.12-x86_64")["recipe"]["build"]
    assert old.pop("force-archs") and new.pop("force-archs")
    assert old == {"archs": ["80"], "pypi": ["numpy"], "env": {"A": "1", "B": "2"}}
    assert new == {
        "archs": ["90", "120+ptx"],
        "pypi": ["numpy", "cython"],
        "env": {"A": "1", "B": "3", "C": "true"},
    }


def test_the_command_line_beats_overrides(plan):
    arguments = [
        "--arch",
        "sm_86",
        "--set",
        "build.env.B=x,y",
        "--set",
        "build.config-settings.a.b=1",
    ]
    job = plan.explain(RECIPE, "cuda13.0-py3.12-x86_64", *arguments)
    assert job["archs"] == ["86"]
    assert job["recipe"]["build"]["env"]["B"] == "x,y"
    assert job["recipe"]["build"]["config-settings"] == {"a.b": ["1"]}


def test_placeholders(plan):
    recipe = '[build]\narchs = "80, 90a+ptx, compute_100"\n[vars]\nx = "{name}-{toolchain.nodot}"'
    values = plan.explain(recipe, "cuda12.8-py3.12-x86_64")["placeholders"]
    assert values["vars.x"] == "demo-128"
    assert values["archs"] == "80-real;90a;100-virtual"
    assert values["archs.torch"] == "8.0;9.0a+PTX;10.0+PTX"
    assert values["archs.gencode"].split()[1:3] == [
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_90a,code=compute_90a",
    ]


@pytest.mark.parametrize("text", ['__version__ = "2.1"', "2.1\n", "VERSION: str = '2.1'"])
def test_a_nightly_version_from_a_file(plan, text):
    write(plan.folder, {"v.py": text})
    recipe = '[package]\nversion = { file = "v.py" }\nversion-suffix = ".dev{date}"'
    (job,) = plan(recipe, "--date", "20261225")["jobs"]
    assert job["artifacts"][0].startswith("demo-2.1.dev20261225+cpu-")


def appended(plan, line, before=""):
    recipe = f'[matrix]\ntoolchain = "cuda13.0"\n{before}\n[[override]]\nwhen = {{}}\nappend.{line}'
    return plan.explain(recipe, "cuda13.0-py3.12-x86_64")


def test_append_adds_to_the_toolchains_architectures(plan):
    job = appended(plan, 'build.archs = ["87", "gfx942"]')
    assert job["archs"] == ["75", "80", "87", "90", "100", "120+ptx"]
    assert appended(plan, 'build.archs = "87"', "[build]\narchs = 80")["archs"] == ["80", "87"]


def test_append_adds_to_the_default_outputs_and_formats(plan):
    assert appended(plan, 'outputs = "conda"')["recipe"]["outputs"] == ["wheel", "conda"]
    recipe = appended(plan, 'conda.formats = ["tar.bz2", "conda"]', "[conda]")["recipe"]
    assert recipe["conda"]["formats"] == ["conda", "tar.bz2"]
    assert plan.ids('[[override]]\nwhen = {}\nappend.outputs = "sdist"') == ["cpu-py3.12", "sdist"]


def test_append_keeps_the_defaults_that_only_a_build_can_tell(plan):
    for table, key in [("check", "imports"), ("package", "license-files")]:
        recipe = appended(plan, f'{table}.{key} = "a"')
        assert recipe["recipe"][table][key] == ["...", "a"]
    job = appended(plan, 'check.imports = "a"', "[check]\nimports = []")
    assert job["recipe"]["check"]["imports"] == ["a"]
