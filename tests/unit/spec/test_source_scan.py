"""What cubake infers from a project's files: its toolkit libraries and its languages."""

import pytest

from cubake.spec.catalog import load_catalog
from cubake.spec.project import read_project
from cubake.spec.source_scan import scan_sources
from helpers import write

LIBRARIES = load_catalog().libraries


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("nvtx3/nvToolsExt.h", "nvtx"),
        ("CL/cl.h", "opencl"),
        ("cusparse.h", "cusparse"),
        ("cusparseLt.h", "cusparselt"),
        ("cuda/include/cublas_v2.h", "cublas"),
        ("libcublasLt.so.12", "cublas"),
        ("libcufft_static.a", "cufft-static"),
        ("cufft_static_nocallback", "cufft-static"),
        ("nvidia-ml", "nvml"),
        ("libnppig", "npp"),
        ("zlib.h", None),
        ("cuda", None),
    ],
)
def test_a_file_names_its_library(name, provider):
    assert LIBRARIES.provider_of(name) == provider


def test_every_library_needs_only_known_ones():
    needed = {name for library in LIBRARIES.library.values() for name in library.needs}
    assert needed <= set(LIBRARIES.optional)
    assert {"cublas", "culibos"} <= set(LIBRARIES.with_needs(["cusolver-static"]))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"k.cu": '#include <nvtx3/nvToolsExt.h>\n#include "nppi.h"'}, {"nvtx", "npp"}),
        ({"k.cu": "#include <cute/tensor.hpp>"}, {"cutlass"}),
        ({"k.cu": "#include <cute/tensor.hpp>", "third/include/cute/layout.hpp": ""}, set()),
        ({"k.cu": '#include "utils/nccl_helpers.h"'}, set()),
        ({"a.cpp": "#include <CL/cl.h>"}, set()),
        ({"setup.py": 'flags = ["-lnvidia-ml", "-lcusparseLt"]'}, {"nvml", "cusparselt"}),
        ({"setup.py": 'Extension(libraries=["nvjpeg", "m"])'}, {"nvjpeg"}),
        ({"CMakeLists.txt": "link(${CUDA_CUFFT_LIBRARIES} CUDA::nvml)"}, {"cufft", "nvml"}),
        ({"CMakeLists.txt": "target_link_libraries(k ${CUDNN_LIBRARY})"}, {"cudnn"}),
        ({"build.rs": 'println!("cargo:rustc-link-lib=dylib=cublas");'}, {"cublas"}),
    ],
)
def test_libraries_are_inferred(tmp_path, files, expected):
    assert scan_sources(write(tmp_path, files), LIBRARIES.optional).libraries == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": '[build-system]\nrequires = ["maturin>=1"]'}, {"rust"}),
        ({"setup.py": "from setuptools_rust import RustExtension"}, {"rust"}),
        ({"setup.py": 'run(["cargo", "build"])'}, {"rust"}),
        ({"CMakeLists.txt": "project(a LANGUAGES C Fortran)"}, {"fortran"}),
        ({"setup.py": "", "meson.build": "project('a', 'c', 'fortran')"}, {"fortran"}),
        ({"setup.py": "# gfortran\nsetup(description='Like Fortran, but in Rust')"}, set()),
    ],
)
def test_languages_are_inferred(tmp_path, files, expected):
    assert read_project(write(tmp_path, files)).languages == expected


def test_a_package_of_the_project_is_not_a_build_import(tmp_path):
    write(tmp_path, {"setup.py": "import cmake.helpers, six", "cmake/__init__.py": ""})
    assert read_project(tmp_path).build_imports == {"six"}
