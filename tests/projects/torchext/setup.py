"""As many are written: it declares nothing, and builds its kernels only if it sees a GPU."""

import numpy
import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

extension = CppExtension("torchext", ["module.cpp"])
if torch.cuda.is_available():
    extension = CUDAExtension(
        "torchext", ["module.cpp", "kernel.cu"], include_dirs=[numpy.get_include()]
    )

setup(
    name="torchext",
    version="0.3",
    install_requires=["six"],
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
