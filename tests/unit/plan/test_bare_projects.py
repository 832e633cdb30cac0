import pytest

from cubake.plan.recipes import find_recipes
from helpers import write


@pytest.mark.parametrize(
    ("setup", "allowed"),
    [
        ('setup(name="p", package_data={"p": ["*.cu"]})', ("no-device-code",)),
        ('setup(name="p", ext_modules=kernels if found else [])', ()),
    ],
)
def test_only_kernels_that_no_script_compiles_may_be_missing(tmp_path, setup, allowed):
    write(tmp_path, {"setup.py": setup, "p/k.cu": ""})
    (found,) = find_recipes([], tmp_path, tmp_path)
    assert found.recipe.check.allow == allowed
