"""What is done once is not done again, and what is reused gives the bytes of a fresh build."""

import json
import shutil
import uuid

import pytest

from cubake import files
from helpers import build, cubake, project, scripted, write

SETUP = """
from setuptools import Extension, setup
setup(name="pair", version="1", ext_modules=[Extension("pair", ["module.c", "work.cpp"])])
"""
MODULE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "pair"};
PyMODINIT_FUNC PyInit_pair(void) { return PyModule_Create(&module); }
"""
PROBED = """
cmake_minimum_required(VERSION 3.26)
{before}
project({name} VERSION 1.0 LANGUAGES CXX CUDA)
message("answers: ${{CMAKE_CUDA_RUNTIME_LIBRARY_DEFAULT}} ${{CMAKE_CXX_STANDARD_DEFAULT}}")
add_library(k STATIC k.cu)
install(TARGETS k)
"""


def unique():
    return f'extern "C" const char* work() {{ return "{uuid.uuid4()}"; }}\n'


def misses(run):
    return sum(job["compiles"]["misses"] for job in run.json["jobs"])


def test_setuptools_compiles_a_file_once_for_all_pythons_and_checkouts(tmp_path):
    files = {"setup.py": SETUP, "module.c": f"{MODULE}// {uuid.uuid4()}\n", "work.cpp": unique()}
    run = build(write(tmp_path / "one", files), "--python", "3.11,3.12", "--no-check")
    assert misses(run) == 3  # module.c includes Python.h
    assert "1 of 4 objects were reused (25%)" in run.stderr
    other = write(tmp_path / "two", files | {"notes.md": "another checkout"})
    assert build(other, "--python", "3.12", "--no-check").job["compiles"]["misses"] == 0


def test_cmake_compiles_an_edited_kernel_once_for_all_pythons(tmp_path):
    project(tmp_path, "saxpy", {"module.cpp": MODULE.replace("pair", "saxpy")})
    options = ["--python", "3.11,3.12", "--toolchain", "cuda13.0", "--arch", "80", "--no-check"]
    build(tmp_path, *options)
    with (tmp_path / "kernel.cu").open("a") as kernel:
        kernel.write(unique())
    assert misses(build(tmp_path, *options)) == 1


def detect(folder, cache, before="", *options, name="probed", **more):
    """Build, and return what CMake detected, how many detections were new, and the artifacts."""
    lists = PROBED.format(name=name, before=before)
    write(folder, {"CMakeLists.txt": lists, "k.cu": "__global__ void k() {}", **more})
    known = set(cache.glob("objects/probes/*"))
    job = build(folder, "--toolchain", "cuda13.0", "--arch", "86", "--no-check", *options).job
    said = (folder / "dist" / job["log"]).read_text().partition("answers: ")[2]
    return said.split()[:2], len(set(cache.glob("objects/probes/*")) - known), job["artifacts"]


def test_compiler_detection_is_reused_by_another_project_with_the_same_bytes(tmp_path, cache):
    detect(tmp_path, cache, name="first")
    assert any(cache.glob("objects/probes/*"))
    said, new, reused = detect(tmp_path, cache, "set(ANY 1)")
    assert (said, new) == (["STATIC", "17"], 0)
    assert detect(tmp_path, cache, "set(ANY 1)", "--no-cache") == (said, 0, reused)


@pytest.mark.parametrize("setting", ["build.cmake-define.CMAKE_CXX_FLAGS", "build.env.CXXFLAGS"])
def test_compiler_detection_sees_the_recipes_flags(tmp_path, cache, setting):
    detect(tmp_path, cache)
    assert detect(tmp_path, cache, "", "--set", f"{setting}=-std=c++14")[0] == ["STATIC", "14"]


def test_compiler_detection_sees_flags_set_before_project(tmp_path, cache):
    detect(tmp_path, cache)
    flags = 'set(CMAKE_CUDA_FLAGS "-cudart shared")\nset(CMAKE_CXX_FLAGS -std=c++20)'
    assert detect(tmp_path, cache, flags)[0] == ["SHARED", "20"]


def test_compiler_detection_that_reads_the_projects_header_always_runs(tmp_path, cache):
    own = 'set(CMAKE_CXX_FLAGS "-include ${CMAKE_SOURCE_DIR}/own.h")'
    for year, standard in (("201402L", "14"), ("202002L", "20")):
        header = {"own.h": f"#undef __cplusplus\n#define __cplusplus {year}"}
        assert detect(tmp_path, cache, own, **header)[0][1] == standard


def test_explain_says_which_input_changed(tmp_path):
    patch = "--- a/note\n+++ b/note\n@@ -1 +1 @@\n-old\n+{}\n"
    recipe = 'source.path = "src"\nsource.patches = "fix.patch"\npackage.name = "explained"'
    folder = tmp_path / "explained"
    scripted(folder / "src", "true", files={"note": "old\n", "a.h": "1"})
    write(folder, {"recipe.toml": f"schema = 1\n{recipe}", "fix.patch": patch.format("new")})

    def reasons(*options, **more):
        (job,) = cubake(folder, "plan", "--json").json["jobs"]
        return cubake(folder, "plan", "--explain", job["id"], *options, **more).json["rebuild"]

    assert reasons() == ["it has not been built with this cache"]
    build(folder)
    assert reasons() == []
    assert build(folder).job["status"] == "cached"
    assert reasons("--set", "build.env.X=1") == ["the recipe's build.env.X was added"]
    assert reasons(env={"SOURCE_DATE_EPOCH": "1800000000"}) == ["SOURCE_DATE_EPOCH changed"]
    write(folder, {"src/a.h": "2", "src/b.h": "", "fix.patch": patch.format("newer")})
    assert reasons() == [
        "the source's a.h changed",
        "the source's b.h was added",
        "the patch fix.patch changed",
    ]
    assert build(folder).job["status"] == "built"


def test_a_run_stops_at_its_time_budget_and_the_next_goes_on(tmp_path):
    script = "g++ -fPIC -c a.cpp -o a.o\nsleep $PAUSE\ng++ -shared a.o -o scripted/liba.so"
    scripted(tmp_path, script, 'build.env.PAUSE = "0"', {"a.cpp": "int a;"})
    build(tmp_path, "--no-check")  # so that no download uses up the time
    write(tmp_path, {"a.cpp": unique()})
    run = build(tmp_path, "--set", "build.env.PAUSE=600", "--time-budget", "8s", expect=1)
    assert run.job["status"] == "skipped"
    assert "the time budget ran out" in run.stderr
    assert build(tmp_path, "--no-check").job["compiles"] == {"hits": 1, "misses": 0}


def test_memory_is_learned_and_a_saved_compile_cache_is_restored(tmp_path, cache):
    script = "g++ -fPIC -c a.cpp -o a.o\ng++ -shared a.o -o scripted/liba.so"
    folder = scripted(tmp_path / "learner", script, 'package.name = "learner"', {"a.cpp": unique()})
    first = build(folder, "--no-check").job
    (costs,) = cache.glob("history/learner-*.compiles")
    (cost,) = json.loads(costs.read_text())["compiles"].values()
    assert 2**22 < cost["memory"] < 2**28

    fresh = tmp_path / "cache"
    shutil.copytree(cache / "objects", fresh / "objects")
    (fresh / "CACHEDIR.TAG").touch()
    for area in (path for path in cache.iterdir() if path.is_symlink()):
        (fresh / area.name).symlink_to(area.readlink())
    files.remove(folder / "dist")
    again = build(folder, "--no-check", env={"CUBAKE_CACHE": str(fresh)}).job
    assert (again["compiles"]["misses"], again["artifacts"]) == (0, first["artifacts"])


@pytest.mark.parametrize("option", ["--memory", "--time-budget"])
def test_a_bad_budget_is_named(tmp_path, option):
    assert f"{option}: 'lots'" in build(scripted(tmp_path, "true"), option, "lots", expect=2).stderr


def test_a_source_generated_in_the_back_ends_temporary_folder(tmp_path):
    lists = """
    cmake_minimum_required(VERSION 3.26)
    project(saxpy LANGUAGES C)
    file(WRITE ${SKBUILD_PLATLIB_DIR}/made.c "const char* where() { return __FILE__; }")
    add_library(made SHARED ${SKBUILD_PLATLIB_DIR}/made.c)
    install(TARGETS made DESTINATION saxpy)
    """
    project(tmp_path, "saxpy", {"CMakeLists.txt": lists})
    first, second = (
        build(tmp_path, "--toolchain", "cpu", "--no-check", "--no-cache").job for _ in range(2)
    )
    assert first["artifacts"] == second["artifacts"]
