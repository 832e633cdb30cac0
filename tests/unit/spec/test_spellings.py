"""Input as people write it gives the same job as clean input, down to what its digest covers."""

import pytest

from helpers import ROOT, write

CLEAN = """\
schema = 1
[matrix]
toolchain = ["cuda12.8"]
framework = ["torch2.10"]
python = ["3.12"]
[build]
archs = ["80", "90+ptx"]
force-archs = true
before = ["echo é, à"]
[[override]]
when = { toolchain = "cuda12.8", framework = "torch2.10", python = "3.12" }
package.build-number = 1
"""
JOB = ["--date", "20260101", "--explain", "demo/cuda12.8-torch2.10-py3.12-x86_64"]

NAMES = [
    *(("cuda12.8", other) for other in ("CUDA12.8", "cu128", "12.8", "CUDA 12.8")),
    *(("torch2.10", other) for other in ("pytorch2.10", "PyTorch-2.10", "torch==2.10")),
    *(("3.12", other) for other in ("py312", "cp312", "Python 3.12")),
    ("80", "sm_80"),
    ("90+ptx", "9.0+PTX"),
]
FORMS = [
    ("schema", "\ufeffschema"),
    ("\n", "\r\n"),
    ('["cuda12.8"]', "12.8"),
    ('["3.12"]', '"3.12"'),
    ('["echo é, à"]', '"echo é, à"'),
    ('["80", "90+ptx"]', '"8.0;9.0+PTX"'),
    ('["80", "90+ptx"]', '"9.0+PTX 8.0"'),
    ('"80"', "80"),
    ("force-archs", "force_archs"),
    ("build-number", "build_number"),
    ("[matrix]", "[[matrix]]"),
]


def explained(plan, text, *arguments):
    (plan.folder / "recipe.toml").write_bytes(text.encode())
    return plan(None, *JOB, *arguments)


@pytest.mark.parametrize(("clean", "written"), NAMES + FORMS)
def test_in_a_recipe(plan, clean, written):
    assert clean in CLEAN
    assert explained(plan, CLEAN.replace(clean, written)) == explained(plan, CLEAN)


def test_utf16_is_refused_with_the_fix(plan):
    (plan.folder / "recipe.toml").write_text(CLEAN, "utf-16")
    assert "save the file as UTF-8" in plan.error(None)


@pytest.mark.parametrize(("clean", "written"), NAMES)
def test_on_the_command_line(plan, clean, written):
    line = ["--toolchain=cuda12.8", "--framework=torch2.10", "--python=3.12", "--arch=80,90+ptx"]
    assert plan(None, *JOB, *(a.replace(clean, written) for a in line)) == plan(None, *JOB, *line)


def test_paths_with_spaces_and_accents(plan):
    expected = explained(plan, CLEAN)
    folder = write(plan.folder / "mes projets é", {"recipe.toml": CLEAN})
    (plan.folder / "pyproject.toml").rename(folder / "pyproject.toml")
    assert plan(None, "mes projets é", *JOB) == expected
    moved = explained(plan, CLEAN + '[source]\npath = "mes projets é"')
    assert moved["placeholders"] == expected["placeholders"]


def test_in_a_toolchain_file(plan):
    text = (ROOT / "toolchains/cuda12.8.toml").read_text()
    expected = explained(plan, CLEAN)
    written = text.replace('"80"', '"sm_80"').replace('"90"', '"9.0"').replace("t-archs", "t_archs")
    write(plan.folder, {"toolchains/cuda12.8.toml": written + 'platforms = "amd64"'})
    assert explained(plan, CLEAN) == expected
