"""The toolkit's libraries, other languages' compilers, and the requirements that a job locks."""

import zipfile

import pytest

from helpers import KERNEL, LOAD, build, cubake, metadata, scripted, write

CUDA = ("--toolchain", "13.0", "--arch", "80")
CALLS_DRIVER = """
#include <cuda.h>
#include <nvml.h>
int start(void) { return cuInit(0) + nvmlInit(); }
"""


def libraries_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return [name.rpartition("/")[2] for name in archive.namelist() if ".so" in name]


def test_gcc_links_the_drivers_stubs_and_none_is_bundled(tmp_path):
    script = """
    nvcc -Xcompiler -fPIC -arch=sm_80 -c k.cu
    gcc -fPIC -I$CUDA_HOME/include -c driver.c
    g++ -shared k.o driver.o -L$CUDA_HOME/lib64 -lcudart_static -lcuda -lnvidia-ml \\
        -o scripted/libk.so
    """
    kernel = "#include <nvml.h>\n#include <nvtx3/nvToolsExt.h>\n" + KERNEL
    files = {"k.cu": kernel, "driver.c": CALLS_DRIVER, "scripted/__init__.py": LOAD}
    run = build(scripted(tmp_path, script, files=files), *CUDA)
    assert libraries_in(run.artifact) == ["libk.so"]


def test_a_dropped_requirement_is_neither_locked_nor_missed(tmp_path):
    recipe = 'build.drop-requires = ["Six", "iniconfig"]'
    files = {"build-requires.txt": "iniconfig>=1\n", "setup.py": "import six"}
    build(scripted(tmp_path, "! python -c 'import iniconfig'", recipe, files))
    lock = tmp_path / "recipe.lock"
    assert not lock.exists() or not any(name in lock.read_text() for name in ("six", "iniconfig"))


@pytest.mark.parametrize(
    ("setting", "hint"),
    [
        ('build.conda = ["gxx >=15"]', "the toolchain is locked to gxx_impl_linux-64 13."),
        ('build.conda = ["zlib >=999"]', "check the names and versions against conda-forge"),
        ('build.pypi = ["six>=999"]', "check the names and versions above"),
    ],
)
def test_a_clash_is_not_blamed_on_the_network(tmp_path, setting, hint):
    said = cubake(scripted(tmp_path, "", setting), "lock", expect=1).stderr
    assert hint in said
    assert "password" not in said
    assert "reached" not in said


@pytest.mark.parametrize(("toolchain", "other"), [("13.0", "-cu12=="), ("12.8", "-cu13==")])
def test_a_dependency_on_torch_is_locked_for_the_jobs_cuda(tmp_path, toolchain, other):
    recipe = f'matrix.toolchain = "cuda{toolchain}"\nwheel.requires = ["torch>=2.8"]'
    cubake(scripted(tmp_path, "", recipe), "lock")
    lock = (tmp_path / "recipe.lock").read_text()
    assert "torch==" in lock
    assert other not in lock


@pytest.mark.matrix
def test_cmake_finds_the_libraries_whether_conda_forge_or_a_wheel_has_them(tmp_path):
    cmake = """
    cmake_minimum_required(VERSION 3.26)
    project(k LANGUAGES CXX CUDA)
    find_package(CUDAToolkit REQUIRED)
    add_library(k SHARED k.cu)
    target_link_libraries(k CUDA::nvml CUDA::nvtx3 CUDA::cupti CUDA::culibos)
    """
    calls = "void use() { nvmlInit(); cuptiGetVersion(0); }"
    kernel = f"#include <nvml.h>\n#include <cupti.h>\n{KERNEL}{calls}"
    script = "cmake -S . -B build -G Ninja && cmake --build build && cp build/libk.so scripted"
    files = {"CMakeLists.txt": cmake, "k.cu": kernel, "scripted/__init__.py": LOAD}
    run = build(scripted(tmp_path, script, files=files), *CUDA)
    assert libraries_in(run.artifact) == ["libk.so"]
    cubake(tmp_path, "verify", run.artifact, "--source", ".")


@pytest.mark.matrix
def test_fortran(tmp_path):
    script = """
    cmake -S . -B build -G Ninja && cmake --build build && cp build/libk.so scripted
    """
    files = {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.24)
            project(k LANGUAGES C Fortran)
            add_library(k SHARED k.f90)
        """,
        "k.f90": 'subroutine greet() bind(c)\n  print *, "hello"\nend subroutine\n',
        "scripted/__init__.py": LOAD + "lib.greet()\n",
    }
    run = build(scripted(tmp_path, script, files=files))
    assert any(name.startswith("libgfortran") for name in libraries_in(run.artifact))


@pytest.mark.matrix
def test_setuptools_rust(tmp_path):
    files = {
        "setup.py": """
            from setuptools import setup
            from setuptools_rust import Binding, RustExtension
            extension = RustExtension("rusty.k", binding=Binding.NoBinding)
            setup(name="rusty", version="1", packages=["rusty"], rust_extensions=[extension])
        """,
        "Cargo.toml": """
            package = { name = "k", version = "1.0.0", edition = "2021" }
            lib = { crate-type = ["cdylib"] }
        """,
        "src/lib.rs": '#[no_mangle] pub extern "C" fn answer() -> i32 { 42 }',
        "rusty/__init__.py": """
            import ctypes, glob
            assert ctypes.CDLL(*glob.glob(__path__[0] + "/k.*so")).answer() == 42
        """,
    }
    build(write(tmp_path, files), "--set", "check.imports=rusty")


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("header", "library", "call", "wheel"),
    [
        ("nvjpeg.h", "nvjpeg", "nvjpegCreateSimple(0)", "nvidia-nvjpeg"),
        ("cufile.h", "cufile", "cuFileDriverOpen()", "nvidia-cufile"),
        ("cupti.h", "cupti", "cuptiGetVersion(0)", "nvidia-cuda-cupti"),
        ("nvFatbin.h", "nvfatbin", "nvFatbinVersion(0, 0)", "nvidia-nvfatbin"),
        ("npp.h", "nppc", "nppGetLibVersion()", "nvidia-npp"),
        ("nvshmem_host.h", "nvshmem_host", "nvshmem_my_pe()", "nvidia-nvshmem-cu13"),
        ("cutensor.h", "cutensor", "cutensorGetVersion()", "cutensor-cu13"),
        ("cusparseLt.h", "cusparseLt", "cusparseLtInit(0)", "nvidia-cusparselt-cu13"),
        ("cutlass/version.h", "m", "cutlass::getVersion()", None),
        ("CL/cl.h", "OpenCL", "clGetPlatformIDs(0, 0, 0)", None),
    ],
)
def test_a_library_is_inferred_linked_and_loaded(tmp_path, header, library, call, wheel):
    script = f"nvcc -shared -Xcompiler -fPIC -arch=sm_80 k.cu -l{library} -o scripted/libk.so"
    kernel = f"#include <{header}>\n{KERNEL}\nvoid use() {{ {call}; }}"
    files = {"k.cu": kernel, "scripted/__init__.py": LOAD}
    run = build(scripted(tmp_path, script, files=files), *CUDA)
    if wheel:
        assert any(line.startswith(f"Requires-Dist: {wheel}") for line in metadata(run.artifact))
        assert libraries_in(run.artifact) == ["libk.so"]


def test_cmakes_old_findcuda_compiles_through_the_wrapper(tmp_path):
    lists = """
    cmake_minimum_required(VERSION 3.12)
    project(old VERSION 1.0 LANGUAGES CXX)
    find_package(CUDA REQUIRED)
    cuda_add_library(k STATIC k.cu OPTIONS -arch=sm_75)
    install(TARGETS k)
    """
    job = build(write(tmp_path, {"CMakeLists.txt": lists, "k.cu": KERNEL}), *CUDA, "--no-check").job
    assert (sum(job["compiles"].values()), job["findings"]) == (1, [])


def test_a_project_with_no_recipe_has_its_main_switch_turned_on(tmp_path):
    setup = 'import os\nos.getenv("X_USE_CUDA") == "ON"\nos.getenv("USE_CUDA_MPS")'
    scripted(tmp_path, "true", files={"setup.py": setup, "k.cu": KERNEL})

    def variables(toolchain):
        options = ["--toolchain", toolchain, "--explain", f"scripted/{toolchain}-py3.12-x86_64"]
        return cubake(tmp_path, "plan", *options).json["recipe"].get("build", {}).get("env")

    assert (variables("cuda13.0"), variables("cpu")) == ({"X_USE_CUDA": "ON"}, None)


def test_a_check_has_a_system_library_that_the_platform_tag_allows(tmp_path):
    script = "gcc -fPIC -shared x.c -L/cubake/toolchain/lib -lICE -o scripted/libk.so"
    source = "const char* IceAuthFileName(void);\nconst char* v() { return IceAuthFileName(); }"
    files = {"x.c": source, "scripted/__init__.py": LOAD}
    folder = scripted(tmp_path, script, 'build.conda = "xorg-libice"', files)
    assert libraries_in(build(folder).artifact) == ["libk.so"]
