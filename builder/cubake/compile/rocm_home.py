"""Makes a `ROCM_PATH` in the layout of AMD's packages, whichever layout the toolchain has."""

import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path

from cubake import files
from cubake.plan.job import Job
from cubake.plan.toolkit import hip_version, is_shared, rocm_parts
from cubake.sandbox.build_sandbox import BuildSandbox, toolkit_root, triple

# A shared prefix gives only these headers, since its others must not hide the sysroot's.
_ROCM_HEADERS = ("hip*", "hsa*", "roc*", "amd*", "rccl*", "miopen", "thrust")

_HOST = """\
get_filename_component(_rocm "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET @::host)
  add_library(@::amdhip64 SHARED IMPORTED)
  set_target_properties(@::amdhip64 PROPERTIES IMPORTED_LOCATION "${_rocm}/lib/libamdhip64.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_rocm}/include"
    INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)
  foreach(_name host device)
    add_library(@::${_name} INTERFACE IMPORTED)
    set_target_properties(@::${_name} PROPERTIES INTERFACE_LINK_LIBRARIES @::amdhip64)
  endforeach()
endif()
"""
_PACKAGES = {
    "hip-lang": _HOST.replace("@", "hip-lang")
    + "set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)\n",
    "hip": _HOST.replace("@", "hip")
    + "set_property(TARGET hip::device PROPERTY INTERFACE_COMPILE_OPTIONS\n"
    + '  "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x hip>")\n',
}

_HIPCONFIG = """\
case "$1" in
  --platform|-P) printf amd;;
  --version|-v) printf {version};;
  --compiler|-c) printf clang;;
  --runtime|-r) printf rocclr;;
  --hipclangpath|-l) printf %s {home}/llvm/bin;;
  --cpp_config|-C) printf %s " -D__HIP_PLATFORM_AMD__= -I"{home}/include;;
  *) printf %s {home};;
esac
"""


def make_rocm_home(home: Path, sandbox: BuildSandbox, job: Job) -> dict[str, str]:
    """Fill `home` with links, and return the shell scripts that belong in it, by name."""
    root = toolkit_root(sandbox, job)
    rocm, shared = rocm_parts(root), is_shared(root)
    headers = root / "include"
    if sandbox.host.headers and (wheel := job.cell.toolchain.config.headers):
        headers = sandbox.host.headers / wheel.folder

    def link(name: str, original: Path) -> None:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if original.exists() and not (home / name).exists() and not (home / name).is_symlink():
            (home / name).symlink_to(sandbox.to_inside(original))

    version = hip_version(headers)
    parts = zip(("MAJOR", "MINOR", "PATCH"), version, strict=False)
    lines = "".join(f"HIP_VERSION_{part}={number}\n" for part, number in parts)
    for name in ("share/hip/version", "bin/.hipVersion"):  # where new and old clangs look
        files.write_text(home / name, lines)
    for name, text in _PACKAGES.items():
        if shared or name == "hip-lang":
            files.write_text(home / f"lib/cmake/{name}/{name}-config.cmake", text)
    link("amdgcn/bitcode", rocm.bitcode)
    for header in headers.iterdir():
        if not shared or any(fnmatchcase(header.name, glob) for glob in _ROCM_HEADERS):
            link(f"include/{header.name}", header)
    for library in rocm.libraries.iterdir():  # AMD's CMake packages name its subfolders too
        if not shared or job.catalog.libraries.is_rocm(library.name):
            link(f"lib/{library.name}", library)
    for package in rocm.libraries.glob("cmake/*"):
        if not shared or re.match("hip|roc|rccl", package.name):
            link(f"lib/cmake/{package.name}", package)
    link(".info", root / ".info")
    inside = shlex.quote(str(sandbox.to_inside(home)))
    # Projects ask these for the machine's GPUs, and so build for the job's.
    agents = "".join(f"echo {arch.name}\n" for arch in job.archs)
    return {
        "bin/hipconfig": _HIPCONFIG.format(version=".".join(version), home=inside),
        **{f"bin/{name}": agents for name in ("rocm_agent_enumerator", "amdgpu-arch")},
    }


def clang_command(sandbox: BuildSandbox, job: Job) -> list[str]:
    """Return a clang command that uses the toolchain's C++ library and sysroot, not the host's."""
    rocm, toolchain = rocm_parts(toolkit_root(sandbox, job)), sandbox.toolchain
    home = sandbox.shims / "rocm"
    release = max(int(p.name.split(".")[0]) for p in rocm.clang.parents[1].glob("lib/clang/[0-9]*"))
    command = [str(sandbox.to_inside(rocm.clang)), "--driver-mode=g++"]
    if release >= 16:
        command.append("--no-default-config")
    return [
        *command,
        "--start-no-unused-arguments",
        *(f"--target={triple(job)}", f"--gcc-toolchain={toolchain}"),
        f"--sysroot={toolchain}/{triple(job)}/sysroot",
        *(f"--rocm-path={home}", f"--rocm-device-lib-path={home}/amdgcn/bitcode"),
        *("--rtlib=libgcc", "--unwindlib=libgcc", "-stdlib=libstdc++"),
        f"--ld-path={toolchain}/bin/{triple(job)}-ld",
        *("-isystem", f"{home}/include", f"-L{home}/lib"),
    ]
