import json
import sys

import pytest
from packaging.metadata import Metadata

from cubake.formats.elf import read_elf
from cubake.spec.workspace import load_workspace
from helpers import (
    KERNEL,
    LOAD,
    ROOT,
    build,
    cubake,
    cuobjdump,
    locked_prefix,
    metadata,
    output,
    project,
    scripted,
    unzip,
    write,
)

CUDA = '[matrix]\ntoolchain = "cuda13.0"\n[build]\narchs = ["80"]\n'
SOURCES = {"k.cu": KERNEL, "scripted/__init__.py": LOAD}
LINK = "nvcc -shared -Xcompiler -fPIC k.cu -o scripted/libk.so"
SAXPY_CHECK = "check.commands=python -c 'import saxpy; saxpy.exercise_library()' | grep caught"


def wheels(folder):
    return sorted(path.name for path in folder.glob("dist/wheelhouse/*"))


def test_a_pybind11_project_for_two_pythons(tmp_path):
    project(tmp_path, "saxpy")
    arguments = [
        "--toolchain",
        "cuda13.0",
        "--python",
        "3.11,3.12",
        "--arch",
        "80,90a,100f,120+ptx",
        "--set",
        SAXPY_CHECK,
    ]
    run = build(tmp_path, *arguments)
    assert wheels(tmp_path) == [
        f"saxpy-1.2.0+cu130-{tag}-{tag}-manylinux_2_28_x86_64.whl" for tag in ("cp311", "cp312")
    ]
    assert (
        sum(job["compiles"]["misses"] for job in run.json["jobs"]) == 3
    )  # one kernel, two bindings
    assert json.loads((tmp_path / "dist/manifest.json").read_text()) == run.json

    wheel = tmp_path / "dist" / run.json["jobs"][0]["artifacts"][0]["path"]
    (library,) = unzip(wheel, tmp_path / "dist/unpacked").glob("*.so")
    assert cuobjdump(library) == {"sm_80", "sm_90a", "sm_100", "sm_120", "compute_120"}
    elf = read_elf(library)
    assert {code.name for code in elf.device_code} == {
        "sm_80",
        "sm_90a",
        "sm_100f",
        "sm_120",
        "compute_120",
    }
    assert elf.rpaths == ()
    assert [job["status"] for job in build(tmp_path, *arguments).json["jobs"]] == ["cached"] * 2


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("toolchain", "python"),
    [
        *(("cpu", "3.12"), ("cuda12.4", "3.10"), ("cuda12.6", "3.11"), ("cuda12.8", "3.12")),
        *(("cuda12.9", "3.13"), ("cuda13.0", "3.14"), ("cuda13.2", "3.12")),
    ],
)
def test_every_toolchain_and_python(tmp_path, toolchain, python):
    run = build(
        project(tmp_path, "saxpy"),
        "--toolchain",
        toolchain,
        "--python",
        python,
        "--set",
        SAXPY_CHECK,
    )
    assert run.job["findings"] == []
    if toolchain != "cpu":
        (library,) = unzip(run.artifact, tmp_path / "unpacked").glob("*.so")
        assert cuobjdump(library, toolchain) == {
            code.name for code in read_elf(library).device_code
        }
        assert {"sm_80", "sm_90"} < cuobjdump(library, toolchain)


def test_a_shared_runtime_comes_from_nvidias_wheel(tmp_path):
    recipe = CUDA + '[wheel]\nname = "{name}-cu{toolchain.major}"\nlocal = ""\nrequires = "six"'
    run = build(scripted(tmp_path, f"{LINK} -cudart shared", recipe, SOURCES))
    assert run.artifact.name == "scripted_cu13-1.0-py3-none-manylinux_2_28_x86_64.whl"
    assert metadata(run.artifact)[1:] == [
        "Name: scripted-cu13",
        "Version: 1.0",
        "Requires-Dist: nvidia-cuda-runtime<14,>=13.0",
        "Requires-Dist: six",
    ]
    unpacked = unzip(run.artifact, tmp_path / "dist/unpacked")
    assert [path.name for path in unpacked.rglob("*.so*")] == ["libk.so"]
    assert read_elf(unpacked / "scripted/libk.so").rpaths == ("$ORIGIN/../nvidia/cu13/lib",)

    output(sys.executable, "-m", "venv", tmp_path / "dist/venv")
    python = tmp_path / "dist/venv/bin/python"
    output(python, "-m", "pip", "install", run.artifact)
    maps = output(python, "-P", "-c", "import scripted; print(open('/proc/self/maps').read())")
    assert "site-packages/nvidia/cu13/lib/libcudart.so.13" in maps


def test_phases_that_name_no_architecture_get_the_jobs(tmp_path):
    script = """
    nvcc -ptx k.cu -o scripted/k.ptx
    nvcc -dc -dlto -Xcompiler -fPIC k.cu -o k.o
    nvcc -dlink -dlto -Xcompiler -fPIC k.o -o linked.o
    nvcc -shared --no-device-link k.o linked.o -o scripted/libk.so
    nvcc -shared -dlto -Xcompiler -fPIC calls.cu twice.cu -o scripted/libonestep.so
    """
    sources = SOURCES | {
        "calls.cu": "__device__ int twice(int); __global__ void k(int* x) { *x = twice(*x); }",
        "twice.cu": "__device__ int twice(int x) { return 2 * x; }",
    }
    run = build(scripted(tmp_path, script, CUDA, sources), "--arch", "80,90")
    unpacked = unzip(run.artifact, tmp_path / "dist/unpacked") / "scripted"
    assert ".target sm_80" in (unpacked / "k.ptx").read_text()
    for library in ("libk.so", "libonestep.so"):
        assert cuobjdump(unpacked / library) == {"sm_80", "sm_90"}
    symbols = output(
        locked_prefix("cuda13.0") / "bin/cuobjdump", "-symbols", unpacked / "libonestep.so"
    )
    assert "_Z1kPi" in symbols
    assert "twice" not in symbols  # only an optimising link inlines across files


def test_a_licence_leaves_old_metadata_valid(tmp_path):
    recipe = '[package]\nlicense-files = "LICENSE"'
    run = build(scripted(tmp_path, "", recipe, {"LICENSE": "text"}), "--no-check")
    (info,) = unzip(run.artifact, tmp_path / "dist/unpacked").glob("*.dist-info")
    assert Metadata.from_email((info / "METADATA").read_text()).metadata_version == "2.1"
    assert (info / "licenses/LICENSE").read_text() == "text"


def test_a_library_that_nobody_provides_is_bundled(tmp_path):
    files = {
        "k.c": "#include <omp.h>\nint threads() { return omp_get_max_threads(); }",
        "scripted/__init__.py": LOAD,
    }
    run = build(scripted(tmp_path, "gcc -fopenmp -shared -fPIC k.c -o scripted/libk.so", "", files))
    assert len(list(unzip(run.artifact, tmp_path / "dist/x").glob("scripted.libs/libgomp-*"))) == 1


def test_the_driver_is_never_bundled_and_the_check_gets_a_stub(tmp_path):
    source = KERNEL + '#include <cuda.h>\nextern "C" int start() { return cuInit(0); }'
    run = build(scripted(tmp_path, f"{LINK} -lcuda", CUDA, SOURCES | {"k.cu": source}))
    assert [(f["rule"], f["severity"]) for f in run.job["findings"]] == [
        ("driver-at-import", "warning")
    ]
    assert not list(unzip(run.artifact, tmp_path / "dist/x").rglob("libcuda*"))


def test_a_missing_architecture_keeps_the_wheel_out_unless_it_is_forced(tmp_path):
    scripted(tmp_path, f"{LINK} -gencode arch=compute_90,code=sm_90", CUDA, SOURCES)
    run = build(tmp_path, "--set", "build.force-archs=false", expect=1)
    assert "sm_80 was asked for, but the binaries hold sm_90. --force-archs" in run.stderr
    assert (run.job["status"], run.job["findings"][0]["rule"], wheels(tmp_path)) == (
        "failed",
        "arch-missing",
        [],
    )
    unpacked = unzip(build(tmp_path).artifact, tmp_path / "dist/x")
    assert cuobjdump(unpacked / "scripted/libk.so") == {"sm_80"}


@pytest.mark.parametrize(
    ("init", "recipe", "expected"),
    [
        ("import six", '[check]\nrequires = "six"', "No module named 'six'"),
        ("import ctypes; ctypes.CDLL('libcudart.so.13')", "", "libcudart.so.13: cannot open"),
        ("import ctypes; ctypes.string_at(0)", "", "crashed with SIGSEGV"),
        ("", '[check]\ncommands = "gcc --version"', "gcc: command not found"),
    ],
)
def test_a_wheel_that_fails_for_the_user_stays_out(tmp_path, init, recipe, expected):
    run = build(scripted(tmp_path, "", recipe, {"scripted/__init__.py": init}), expect=1)
    assert expected in run.stderr
    assert wheels(tmp_path) == []


def test_one_failed_job_does_not_stop_the_others(tmp_path):
    recipe = """
    [matrix]
    toolchain = "cuda13.0"
    axis.kind = ["bad", "good"]
    [build]
    archs = "80"
    env.KIND = "{axis.kind}"
    [wheel]
    local = "{axis.kind}"
    """
    source = KERNEL + "#ifdef bad\nint x = undeclared;\n#endif\n"
    scripted(tmp_path, f"{LINK} -D$KIND", recipe, SOURCES | {"k.cu": source})
    run = build(tmp_path, "--jobs", "1", expect=1)
    assert [job["status"] for job in run.json["jobs"]] == ["failed", "built"]
    assert 'k.cu(4): error: identifier "undeclared" is undefined' in run.stderr
    assert "undeclared" in (tmp_path / "dist" / run.json["jobs"][0]["log"]).read_text()
    assert "\x1b" not in run.stderr
    run = build(tmp_path, "--jobs", "1", "--fail-fast", "--no-cache", expect=1)
    assert [job["status"] for job in run.json["jobs"]] == ["failed", "skipped"]


def test_requirements_that_show_only_in_a_build_are_locked(tmp_path):
    files = {
        "build-requires.txt": "idna",
        "requires.txt": "six",
        "scripted/__init__.py": "import six",
    }
    scripted(tmp_path, "python -c 'import idna'", "", files)
    assert "recipe.lock: does not exist" in build(tmp_path, "--locked", expect=2).stderr
    build(tmp_path)
    lock = (tmp_path / "recipe.lock").read_text()
    assert '"idna==' in lock
    assert '"six==' in lock
    assert build(tmp_path, "--locked", "--offline", "--no-cache").job["status"] == "built"


def test_a_stale_lock_is_refused_and_costs_no_file(tmp_path):
    build(scripted(tmp_path, "true", ""), "--no-check")
    lock = (tmp_path / "recipe.lock").read_text()
    write(tmp_path, {"recipe.toml": 'schema = 1\nbuild.pypi = "iniconfig"'})
    cubake(tmp_path, "lock", "--check", expect=1)
    build(tmp_path, "--locked", expect=2)
    assert len(wheels(tmp_path)) == 1
    assert (tmp_path / "recipe.lock").read_text() == lock
    cubake(tmp_path, "lock")
    cubake(tmp_path, "lock", "--check")


def test_the_committed_locks_are_up_to_date():
    # The image recipes' bases are pinned by their first build, which needs their registries.
    recipes = load_workspace(ROOT).settings.ci.recipes
    assert "up to date" in cubake(ROOT, "lock", "--check", *recipes).stderr
