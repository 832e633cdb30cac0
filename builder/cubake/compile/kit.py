"""The job's compilers as a project sees them: plain names that lead through the wrapper."""

import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from cubake import __version__, files
from cubake.compile.cross import prepare_cross
from cubake.compile.cudahome import make_cuda_home
from cubake.compile.rocmhome import clang_command, make_rocm_home
from cubake.compile.runtime import mount_old_runtime
from cubake.envs.locks import JobPins
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.plan.records import Compiles
from cubake.sandbox.box import ROOT, Sandbox
from cubake.sandbox.workshop import framework_site, library_prefixes, toolkit_root, triple
from cubake.spec.archs import for_compiler
from cubake.store.cache import Cache

_COMPILERS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"}
_BINUTILS = (
    "addr2line",
    "as",
    "c++filt",
    "cpp",
    "gcc-ar",
    "gcc-nm",
    "gcc-ranlib",
    "ld",
    "nm",
    "objcopy",
    "objdump",
    "readelf",
    "size",
    "strings",
    "strip",
)

# A project's probes are many, small and never the same twice, so they skip the wrapper.
_SHIM = """\
case "$CUBAKE_NESTED:$PWD" in
  1:*) exec {real} "$@";;
  */CMakeFiles/*/CompilerId*) exec {probe} "$@";;
  */CMakeScratch/*|*/CMakeTmp*|*/meson-private*)
    case "$*" in *CompilerABI.*) exec {probe} "$@";; esac
    exec {real} "$@";;
esac
case "$*" in
  --version|-print-sysroot|*__cmake_determine_cuda|*-DetectStdlib.h*)
    CUBAKE_NESTED=1 exec {real} "$@";;
esac
exec {wrapper} "$@"
"""

# With a linker option, a bare -v would try to link. The map tells the SBOM what was linked.
_REAL = """\
[ "$*" = -v ] && exec {program} -v
exec {program} {flags} ${{CUBAKE_LINK_MAP:+"-Wl,-Map=$CUBAKE_LINK_MAP"}} "$@"
"""

_CLANG = """\
exec {clang} ${{CUBAKE_LINK_MAP:+"-Wl,-Map=$CUBAKE_LINK_MAP"}} --end-no-unused-arguments "$@"
"""

_MODULE_ID = """\
#ifdef __CUDACC__
extern "C" __attribute__((visibility("hidden"))) void CUBAKE_MODULE(void) {}
#endif
"""


@dataclass(frozen=True)
class Kit:
    box: Sandbox

    def program(self, module: str) -> list[str]:
        """The command that runs one of the programs in `inside/`."""
        start = f"import sys; sys.path.append({str(self.box['kit'])!r}); "
        start += f"from inside.{module} import main; main()"
        return [str(self.box["tools"] / "bin/python"), "-I", "-S", "-B", "-X", "utf8", "-c", start]

    def compiles(self) -> Compiles:
        tally = self.box.host("tmp") / "compiles"
        lines = tally.read_text().split() if tally.exists() else []
        return Compiles(hits=lines.count("hit"), misses=lines.count("miss"))


def install_kit(
    box: Sandbox,
    job: Job,
    pins: JobPins,
    cache: Cache,
    journal: Journal,
    *,
    reuse_objects: bool,
    remote: str,
) -> Kit:
    toolkit = job.toolkit and job.toolkit.digest
    fixed = [pins.base[name].digest for name in ("tools", "headers", "target") if name in pins.base]
    key = files.digest(__version__, pins.toolchain.digest, toolkit, *fixed, box.epoch)
    flags = mount_old_runtime(box, job, pins.toolchain.digest, cache, journal)
    folder = box.scratch / "kit"
    shutil.copytree(
        Path(__file__).with_name("inside"),
        folder / "inside",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    box.path.insert(0, box.mount("kit", folder) / "bin")
    if reuse_objects:
        box.mount("objects", cache.area("objects"), writable=True)
    kit = Kit(box)
    _write_compilers(kit, job, flags)
    aliases = _link_aliases(box, job)
    files.copy(folder / "inside/sitecustomize.py", folder / "pythonpath/sitecustomize.py")
    (folder / "module_id.h").write_text(_MODULE_ID)
    settings = _wrapper_settings(box, job, key, aliases) | {"remote": remote}
    (folder / "wrapper.json").write_text(json.dumps(settings))
    return kit


def _write_compilers(kit: Kit, job: Job, link_flags: list[str]) -> None:
    box = kit.box
    folder, inside, toolchain = box.host("kit"), box["kit"], box["toolchain"]
    prefixed = f"{toolchain}/bin/{triple(job)}-"
    flags = [*link_flags, "-idirafter", f"{toolchain}/include", f"-Wl,-rpath-link,{toolchain}/lib"]
    if job.cell.is_cross:
        flags = list(link_flags)  # the toolchain's own libraries are this machine's
    for prefix in library_prefixes(box):
        flags += [f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib"]
    flags += [f"-ffile-prefix-map={real}={fixed}" for real, fixed in _path_maps(box).items()]

    def script(name: str, text: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{text}")
        (folder / name).chmod(0o755)

    def forward(name: str, *command: str) -> None:
        script(name, f'exec {shlex.join(command)} "$@"\n')

    def wrapped(name: str, compiler: str) -> None:
        programs = {
            module: shlex.join([*kit.program(module), str(inside), compiler])
            for module in ("wrapper", "probe")
        }
        script(name, _SHIM.format(real=shlex.quote(f"{inside}/real/{compiler}"), **programs))

    for name, compiler in _COMPILERS.items():
        program = shlex.quote(prefixed + compiler)
        script(f"real/{compiler}", _REAL.format(program=program, flags=shlex.join(flags)))
        wrapped(f"bin/{name}", compiler)
    for name in _BINUTILS:
        (folder / "bin" / name).symlink_to(prefixed + name)
    for name in ("ar", "ranlib"):
        forward(f"bin/{name}", prefixed + name, "-D")  # conda's stamp members with time and owner
    forward("bin/cubake-turn", *kit.program("turn"), str(inside))
    for name, text in prepare_cross(box, job).items() if job.cell.is_cross else ():
        script(name, text)
    if job.cell.toolchain.is_rocm:
        for name, text in make_rocm_home(folder / "rocm", box, job).items():
            script(f"rocm/{name}", text)
        own = [flag for flag in flags if not flag.startswith("-specs")]
        clang = shlex.join([*clang_command(box, job), *own])
        script("real/clang++", _CLANG.format(clang=clang))
        for name in ("llvm/bin/clang++", "bin/amdclang++"):
            wrapped(f"rocm/{name}", "clang++")
        forward("real/hipcc", f"{inside}/real/clang++", "-D__HIP_PLATFORM_AMD__=1")
        wrapped("rocm/bin/hipcc", "hipcc")
        box.path.insert(0, inside / "rocm/bin")
    if job.cell.toolchain.is_cuda:
        make_cuda_home(folder / "cuda", box, job)
        forward("real/nvcc", str(box.to_inside(toolkit_root(box, job) / "bin/nvcc")))
        wrapped("cuda/bin/nvcc", "nvcc")
        box.path.insert(0, inside / "cuda/bin")


def _link_aliases(box: Sandbox, job: Job) -> dict[str, str]:
    """Links that name no Python version, by the path that each stands for."""
    if not job.cell.python:
        return {}
    site = box.to_inside(framework_site(box, job))
    originals = {
        "site": site,
        "python-include": box["python"] / "include" / f"python{job.cell.python}",
    }
    targets = dict(originals)
    if job.cell.is_cross:  # pyconfig.h describes the processor
        targets["python-include"] = box["target-python"] / "include" / f"python{job.cell.python}"
    for name, target in targets.items():
        (box.host("kit") / name).symlink_to(target)
    return {str(original): str(box["kit"] / name) for name, original in originals.items()}


def _path_maps(box: Sandbox) -> dict[str, str]:
    if box.ground.isolated:
        return {}
    return {
        str(m.host): str(ROOT / name)
        for name, m in box.mounts.items()
        if "/" not in name and name != "turns"
    }


def _wrapper_settings(
    box: Sandbox, job: Job, key: str, aliases: dict[str, str]
) -> dict[str, object]:
    kit = box["kit"]
    # What a file that includes torch's headers needs beside them.
    with_torch = [f"-I{kit}/cuda/include"] * job.cell.toolchain.is_cuda
    if job.stable_abi:
        floor = Version(job.stable_abi)
        target = floor.major << 56 | floor.minor << 48
        with_torch.append(f"-DTORCH_TARGET_VERSION={target:#018x}")
    locked = [box[name] for name in ("toolchain", "python") if name in box.mounts]
    locked.append(kit / "python-include")
    return {
        "kit": str(kit),
        "key": key,
        "ccache": str(box["tools"] / "bin/ccache"),
        "objects": str(box["objects"]) if "objects" in box.mounts else None,
        "socket": str(box["turns"] / "socket"),
        "tally": str(box["tmp"] / "compiles"),
        "link_maps": str(box["tmp"] / "link"),
        "aliases": aliases,
        "path_maps": _path_maps(box),
        "locked": [f"{path}/" for path in locked],
        "probes": _probe_settings(box, key),
        "beside": {f"{kit}/site/torch/": with_torch},
        "gencode": for_compiler(job.archs),
        "force_archs": job.settings.build.force_archs,
        "has_random_seed": job.cell.toolchain.version >= Version("12.9"),
    }


def _probe_settings(box: Sandbox, key: str) -> dict[str, object]:
    """The folders that a remembered probe may read, and a key that stands for their content."""
    names = [
        name for name in ("toolchain", "toolkit", "tools", "needs", "target") if name in box.mounts
    ]
    fixed = [*(box[name] for name in names), *(box["kit"] / n for n in ("bin", "cuda/bin", "rocm"))]
    needs = box.host("needs").glob("conda-meta/*.json") if "needs" in box.mounts else ()
    packages = sorted(json.loads(record.read_bytes())["sha256"] for record in needs)
    scripts = [path.read_text() for path in files.walk(box.host("kit") / "real")]
    return {"key": files.digest(key, scripts, packages), "fixed": [f"{path}/" for path in fixed]}
