import os
import subprocess

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class WithKernels(build_ext):
    def run(self):
        nvcc = ["nvcc", "-Xcompiler=-fPIC", "-rdc=true", "-lineinfo", "-arch=sm_80"]
        objects = [f"{name}.o" for name in ("anonymous", "elsewhere", "internal")]
        for name in objects:
            subprocess.run([*nvcc, "-c", name.replace(".o", ".cu"), "-o", name], check=True)
        subprocess.run([*nvcc, "-dlink", *objects, "-o", "device.o"], check=True)
        subprocess.run(["ar", "rc", "libawkward.a", *objects, "device.o"], check=True)
        super().run()
        self.copy_file("libawkward.a", self.build_lib)


link = [
    "-Wl,--whole-archive",
    "libawkward.a",
    "-Wl,--no-whole-archive",
    f"-L{os.environ['CUDA_HOME']}/lib64",
]
setup(
    name="awkward",
    version="1.0",
    ext_modules=[
        Extension(
            "awkward",
            ["empty.c"],
            extra_link_args=[*link, "-lcudart_static", "-lstdc++", "-lrt", "-ldl"],
        )
    ],
    cmdclass={"build_ext": WithKernels},
)
