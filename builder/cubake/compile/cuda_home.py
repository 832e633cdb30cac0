"""Makes a `CUDA_HOME` in the layout of NVIDIA's installer, which projects expect."""

import functools
from contextlib import suppress
from pathlib import Path

from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import (
    BuildSandbox,
    cuda_files,
    framework_site,
    toolkit_folder,
    toolkit_root,
)

_PROGRAMS = ("bin2c", "cudafe++", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas")


def make_cuda_home(home: Path, sandbox: BuildSandbox, job: Job) -> None:
    """Fill `home` with links to the toolkit's files.

    What the toolchain lacks comes from the framework's NVIDIA wheels, since torch's own headers
    include those of cuBLAS and cuSPARSE.
    """
    toolchain = sandbox.host.toolchain
    toolkits = [cuda_files(sandbox, job)]
    if job.cell.python:
        wheels = sorted(framework_site(sandbox, job).glob("nvidia/*"))
        toolkits += [(wheel / "include", wheel / "lib") for wheel in wheels]

    for folder in ("bin", "include", "lib64"):
        (home / folder).mkdir(parents=True)
    inside = functools.cache(sandbox.to_inside)

    def link(folder: str, name: str, original: Path) -> None:
        if original.exists():
            with suppress(FileExistsError):
                (home / folder / name).symlink_to(inside(original.parent) / original.name)

    for name in _PROGRAMS:
        link("bin", name, toolkit_root(sandbox, job) / "bin" / name)
    for name in ("nvvm", "extras", "version.json"):
        link(".", name, toolkit_root(sandbox, job) / name)
    # conda keeps cuDNN and NCCL apart from the toolkit, where NVIDIA's layout has them in it.
    for folder, home_folder in {"include": "include", "lib": "lib64"}.items():
        for pattern in ("*cudnn*", "*nccl*"):
            for file in (toolchain / folder).glob(pattern):
                link(home_folder, file.name, file)
    for headers, libraries in toolkits:
        for header in headers.glob("[!_]*"):
            link("include", header.name, header)
        for library in sorted(libraries.glob("[!_]*")):
            link("lib64", library.name, library)
            if ".so." in library.name:  # wheels ship no name for the linker to find
                link("lib64", library.name.partition(".so.")[0] + ".so", library)
    (home / "lib").symlink_to("lib64")
    target = toolkit_folder(home, job)
    target.mkdir(parents=True)
    (target / "include").symlink_to("../../include")
    (target / "lib").symlink_to("../../lib64")
