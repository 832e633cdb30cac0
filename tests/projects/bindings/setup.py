import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup

binding = Path("binding.txt").read_text()
module = Extension("bound._core", ["answer.cpp"], include_dirs=["."], language="c++")
if cuda := os.environ.get("CUDA_HOME"):
    subprocess.run(["nvcc", "-Xcompiler", "-fPIC", "-c", "answer.cu", "-o", "answer.o"], check=True)
    module.sources, module.extra_objects = [], ["answer.o"]
    module.library_dirs, module.libraries = [f"{cuda}/lib64"], ["cudart_static", "rt", "dl"]

if binding == "pybind11":
    import pybind11

    module.sources.append("with_pybind11.cpp")
    module.include_dirs.append(pybind11.get_include())
elif binding == "nanobind":
    import nanobind

    module.sources += ["with_nanobind.cpp", f"{nanobind.source_dir()}/nb_combined.cpp"]
    robin_map = f"{nanobind.source_dir()}/../ext/robin_map/include"
    module.include_dirs += [nanobind.include_dir(), robin_map]
elif binding == "cython":
    module.sources.append("_core.pyx")
elif binding == "swig":
    module.sources.append("core.i")
elif binding == "cffi":
    subprocess.run([sys.executable, "with_cffi.py", "module.c"], check=True)
    module.sources.append("module.c")
else:
    module.name = "bound.libanswer"

# With package data, setuptools refuses the absolute path of nanobind's source.
setup(packages=["bound"], ext_modules=[module], include_package_data=False)
