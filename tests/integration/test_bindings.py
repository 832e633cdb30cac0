"""Each common way to bind C++ to Python builds, under each common back end."""

import json

import pytest

from helpers import build, project

BACKENDS = {
    "setuptools": "setuptools.build_meta",
    "scikit-build-core": "scikit_build_core.build",
    "meson-python": "mesonpy",
}
EXTENSION = "from ._core import answer"
BINDINGS = {
    **dict.fromkeys(["pybind11", "nanobind", "cython", "swig"], EXTENSION),
    "cffi": "from ._core import lib\nanswer = lib.answer",
    "ctypes": "import ctypes, pathlib\n"
    "answer = ctypes.CDLL(next(pathlib.Path(__file__).parent.glob('libanswer*.so'))).answer",
}
QUICK = [("nanobind", "scikit-build-core"), ("swig", "setuptools"), ("cffi", "meson-python")]
CHECK = "check.commands=python -c 'import bound; assert bound.answer() == 42'"


def build_binding(folder, binding, backend, *arguments):
    pyproject = f"""
    [build-system]
    requires = {json.dumps([backend] if binding == "ctypes" else [backend, binding])}
    build-backend = "{BACKENDS[backend]}"
    [project]
    name = "bound"
    version = "1.0"
    dependencies = {json.dumps(["cffi"] if binding == "cffi" else [])}
    """
    files = {"pyproject.toml": pyproject, "binding.txt": binding}
    project(folder, "bindings", files | {"bound/__init__.py": BINDINGS[binding]})
    return build(folder, "--set", CHECK, *arguments)


@pytest.mark.parametrize(("binding", "backend"), QUICK)
def test_a_binding_for_the_cpu(tmp_path, binding, backend):
    assert build_binding(tmp_path, binding, backend, "--toolchain", "cpu").artifact.exists()


@pytest.mark.matrix
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("binding", BINDINGS)
def test_a_binding_with_a_kernel(tmp_path, binding, backend):
    run = build_binding(tmp_path, binding, backend, "--toolchain", "cuda13.0", "--arch", "80")
    assert run.artifact.exists()
