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
