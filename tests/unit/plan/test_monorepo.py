import pytest

from cubake.plan.monorepo import with_repository
from cubake.spec.patterns import matcher
from cubake.spec.recipe import Settings
from helpers import commit, write


def source_of(top, name, text, **source):
    commit(write(top, {"core/a.h": "", f"bindings/python/{name}": text}))
    return with_repository(Settings(source=source), top / "bindings/python").source


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", 'include_dirs=["../../core"]'),
        ("setup.py", "root = Path(__file__).resolve().parent.parent"),
        ("setup.py", 'os.path.join(here, "..", "..", "core")'),
        ("CMakeLists.txt", "add_subdirectory(${CMAKE_CURRENT_SOURCE_DIR}/../../core core)"),
        ("Cargo.toml", 'core = { path = "../../core" }'),
        ("src/a.cu", '#include "../../../core/a.h"'),
        ("Makefile", "FLAGS = -I../../core"),
    ],
)
def test_a_project_that_reads_above_its_folder_gets_its_repository(tmp_path, name, text):
    source = source_of(tmp_path, name, text)
    assert (source.path, source.subdir) == ("../..", "bindings/python")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", 'run(["cmake", ".."], cwd="build")  # see ../../core'),
        ("setup.py", "here = Path(__file__).parent"),
        ("src/CMakeLists.txt", "include_directories(../include)"),
        ("CMakeLists.txt", 'set(CMAKE_INSTALL_RPATH "$ORIGIN/..")'),
        ("cmake/p.pc.in", "prefix=${pcfiledir}/../.."),
        ("tests/test_a.py", 'open("../../../core/a.h")'),
    ],
)
def test_any_other_project_keeps_its_folder(tmp_path, name, text):
    assert source_of(tmp_path, name, text).subdir is None


def test_excludes_still_mean_the_projects_own_files(tmp_path):
    excluded = matcher(source_of(tmp_path, "setup.py", '"../../core"', exclude=["*.h"]).exclude)
    assert (excluded("bindings/python/src/a.h"), excluded("core/a.h")) == (True, False)


def test_only_overrides_may_name_the_projects(plan):
    write(plan.folder, {f"top/{name}/setup.py": f'setup(name="{name}",)' for name in "ab"})
    recipe = 'source.path = "top"\nmatrix.axis.part = ["a", "b"]\n'
    for name in "ab":
        recipe += f'[[override]]\nwhen.axis.part = "{name}"\nsource.subdir = "{name}"\n'
    assert [job["artifacts"][0].split("-")[0] for job in plan(recipe)["jobs"]] == ["a", "b"]
