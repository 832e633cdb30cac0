from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = sorted(str(path) for path in Path("csrc").glob("*.c*") if path.suffix != ".cuh")
flags = {"nvcc": ["-O3", "--use_fast_math"]}
setup(
    packages=["kernels"],
    ext_modules=[CUDAExtension("kernels._C", sources, extra_compile_args=flags)],
    cmdclass={"build_ext": BuildExtension},
)
