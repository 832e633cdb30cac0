"""The architectures in a wheel are those that the user asked for, whatever the project names."""

import pytest

from helpers import KERNEL, build, cuobjdump, project, unzip, write

CMAKE = """
cmake_minimum_required(VERSION 3.26)
project(kernels VERSION 1.0 LANGUAGES NONE)
set(CMAKE_CUDA_ARCHITECTURES {first})
enable_language(CUDA)
add_library(first SHARED k.cu)
add_library(second SHARED {source})
set_property(TARGET second PROPERTY CUDA_ARCHITECTURES {second})
install(TARGETS first second DESTINATION kernels)
"""
FILES = {
    "pyproject.toml": """
    [build-system]
    requires = ["scikit-build-core"]
    build-backend = "scikit_build_core.build"
    [project]
    name = "kernels"
    version = "1.0"
    """,
    "kernels/__init__.py": "",
    "k.cu": KERNEL,
    "hopper.cu": '__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }',
}


def built(folder, *arguments, **cmake):
    write(folder, FILES | {"CMakeLists.txt": CMAKE.format(**cmake)})
    run = build(folder, "--toolchain", "cuda13.0", "--no-check", *arguments)
    libraries = unzip(run.artifact, folder / "dist/x") / "kernels"
    return run, [cuobjdump(libraries / f"lib{name}.so") for name in ("first", "second")]


def test_native_is_the_jobs_and_a_hopper_file_stays_one(tmp_path):
    _, held = built(tmp_path, "--arch", "80,90", first="native", second="90a", source="hopper.cu")
    assert held == [{"sm_80", "sm_90"}, {"sm_90a"}]


def test_a_wheel_of_only_hopper_files_serves_plain_90_but_not_80(tmp_path):
    cmake = {"first": "90a", "second": "90a", "source": "hopper.cu"}
    run, held = built(tmp_path, "--arch", "90", **cmake)
    assert held == [{"sm_90a"}, {"sm_90a"}]
    assert "sm_90a, which it got in place of sm_90" in run.job["findings"][0]["message"]
    failed = build(tmp_path, "--toolchain", "cuda13.0", "--arch", "80", expect=1)
    assert "try --arch 90a" in failed.stderr


def test_kept_flags_lose_only_what_nvcc_has_dropped(tmp_path):
    kept = ["--arch", "80", "--set", "build.force-archs=false"]
    run, held = built(tmp_path, *kept, first="52 75-real", second="native", source="k.cu")
    assert held == [{"sm_75"}, {"sm_80"}]
    assert "this nvcc cannot compile for sm_52" in run.stderr


@pytest.mark.matrix
def test_torch_builds_for_a_family(tmp_path):
    selectors = ["--toolchain", "cuda13.0", "--framework", "torch2.14", "--arch", "100f"]
    run = build(project(tmp_path, "torchext"), *selectors)
    (library,) = unzip(run.artifact, tmp_path / "dist/x").rglob("*.so")
    assert "sm_100" in " ".join(cuobjdump(library))
