"""What a job is built with, beyond what its project declares."""

from cubake.plan.recipes import find_recipes
from helpers import write


def test_a_dropped_requirement_is_not_a_framework(plan):
    pyproject = '[build-system]\nrequires = ["Torch>=2", "jax"]\n[project]\nname = "demo"'
    write(plan.folder, {"pyproject.toml": pyproject, "setup.py": "import torch"})
    assert plan.ids('build.drop-requires = ["torch", "jax"]') == ["cpu-py3.12"]
    assert "-jax" in plan.ids('build.drop-requires = ["torch"]')[0]


def test_a_torch_project_gets_the_libraries_that_torch_lacks(plan):
    kernel = "#include <cublas_v2.h>\n#include <nvjpeg.h>"
    write(plan.folder, {"setup.py": "import torch", "k.cu": kernel})
    assert find_recipes([], plan.folder, plan.folder)[0].recipe.build.libraries == ("nvjpeg",)
