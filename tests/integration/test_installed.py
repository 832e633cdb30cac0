"""cubake as users get it: outside the checkout, with only the toolchains that it ships."""

import json
import os
import sys

import pytest

from helpers import KERNEL, LOAD, ROOT, output, scripted


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.matrix)])
def test_an_installed_cubake_builds_a_project(tmp_path, origin):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    output(sys.executable, "-m", "venv", tmp_path / "venv")
    pip = tmp_path / "venv/bin/pip"
    what = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        output(pip, "wheel", "--no-deps", "-w", tmp_path, ROOT, env=env)
        (what,) = tmp_path.glob("cubake-*.whl")
    output(pip, "install", what, env=env)
    script = "nvcc -shared -Xcompiler -fPIC k.cu -o scripted/libk.so"
    folder = scripted(
        tmp_path / origin, script, files={"k.cu": KERNEL, "scripted/__init__.py": LOAD}
    )
    command = [
        tmp_path / "venv/bin/cubake",
        "build",
        "--toolchain",
        "cuda13.0",
        "--arch",
        "80",
        "--json",
    ]
    (job,) = json.loads(output(*command, "--no-cache", cwd=folder, env=env))["jobs"]
    assert (job["status"], job["checked"]) == ("built", True)
