"""The folder that holds a job's compilers, cubake's programs and the wrapper's settings."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from cubake import files
from cubake.cache.cache import Cache
from cubake.compile.libstdcxx import mount_old_runtime
from cubake.compile.shim_scripts import path_maps, write_compilers
from cubake.envs import conda
from cubake.envs.job_locks import JobLocks
from cubake.fingerprint import code_hash
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.records.manifest import CacheStats
from cubake.sandbox.build_sandbox import framework_site
from cubake.sandbox.spec import Sandbox
from cubake.spec.archs import for_compiler

_MODULE_ID = """\
#ifdef __CUDACC__
extern "C" __attribute__((visibility("hidden"))) void CUBAKE_MODULE(void) {}
#endif
"""


@dataclass(frozen=True)
class CompilerShims:
    sandbox: Sandbox
    compilers: str
    """Stands for the compilers, with their flags and all that they find by themselves."""


def read_cache_stats(scratch: Path) -> CacheStats:
    """Count the compile cache's hits and misses in the sandbox whose folder is `scratch`."""
    tally = scratch / "tmp/compiles"
    lines = tally.read_text().split() if tally.exists() else []
    return CacheStats(hits=lines.count("hit"), misses=lines.count("miss"))


def install_shims(
    sandbox: Sandbox,
    job: Job,
    pins: JobLocks,
    cache: Cache,
    log: JobLog,
    *,
    reuse_objects: bool,
    remote: str,
) -> CompilerShims:
    toolkit = job.toolkit and job.toolkit.digest
    fixed = [pins.base[name].digest for name in ("tools", "headers", "target") if name in pins.base]
    # Only cache keys hold this. The seeds that reach an object must not depend on cubake's code.
    key = files.digest(code_hash("compile"), pins.toolchain.digest, toolkit, *fixed, sandbox.epoch)
    flags = mount_old_runtime(sandbox, job, pins.toolchain.digest, cache, log)
    folder = sandbox.scratch / "kit"
    shutil.copytree(_programs(sandbox, cache, log), folder / "inside")
    sandbox.path.insert(0, sandbox.mount("kit", folder) / "bin")
    if reuse_objects:
        sandbox.mount("objects", cache.area("objects"), writable=True)
    write_compilers(sandbox, job, flags)
    aliases = _link_aliases(sandbox, job)
    files.copy(folder / "inside/sitecustomize.py", folder / "pythonpath/sitecustomize.py")
    (folder / "module_id.h").write_text(_MODULE_ID)
    compilers = _compilers_key(sandbox, key)
    settings = _wrapper_settings(sandbox, job, key, aliases)
    settings |= {"remote": remote, "probes": {"key": compilers, "fixed": _fixed_folders(sandbox)}}
    (folder / "wrapper.json").write_text(json.dumps(settings))
    return CompilerShims(sandbox, compilers)


def _programs(sandbox: Sandbox, cache: Cache, log: JobLog) -> Path:
    """`inside/` with its bytecode, since each call of a compiler starts some of it."""
    sources = sorted(Path(__file__).with_name("inside").glob("*.py"))

    def fill(folder: Path) -> None:
        for source in sources:
            files.copy(source, folder / source.name)
        conda.compile_bytecode(sandbox.host("tools"), folder, log, "-d", "inside")

    key = files.digest(sandbox.host("tools").name, {s.name: s.read_text() for s in sources})
    return cache.folder("envs", key[:20], fill)


def _link_aliases(sandbox: Sandbox, job: Job) -> dict[str, str]:
    """Links that name no Python version, by the path that each stands for."""
    if not job.cell.python:
        return {}
    site = sandbox.to_inside(framework_site(sandbox, job))
    originals = {
        "site": site,
        "python-include": sandbox["python"] / "include" / f"python{job.cell.python}",
    }
    targets = dict(originals)
    if job.cell.is_cross:  # pyconfig.h describes the processor
        targets["python-include"] = (
            sandbox["target-python"] / "include" / f"python{job.cell.python}"
        )
    for name, target in targets.items():
        (sandbox.host("kit") / name).symlink_to(target)
    return {str(original): str(sandbox["kit"] / name) for name, original in originals.items()}


def _wrapper_settings(
    sandbox: Sandbox, job: Job, key: str, aliases: dict[str, str]
) -> dict[str, object]:
    kit = sandbox["kit"]
    # What a file that includes torch's headers needs beside them.
    with_torch = [f"-I{kit}/cuda/include"] * job.cell.toolchain.is_cuda
    if job.stable_abi:
        floor = Version(job.stable_abi)
        target = floor.major << 56 | floor.minor << 48
        with_torch.append(f"-DTORCH_TARGET_VERSION={target:#018x}")
    locked = [sandbox[name] for name in ("toolchain", "python") if name in sandbox.mounts]
    locked.append(kit / "python-include")
    installed = [
        mount.inside
        for name, mount in sandbox.mounts.items()
        if mount.option == "--ro-bind" and name != "needs"
    ]
    folders = {
        "locked": locked,
        "installed": installed,
        "project": [sandbox["src"], sandbox["build"]],
    }
    return {
        "kit": str(kit),
        "key": key,
        "ccache": str(sandbox["tools"] / "bin/ccache"),
        "objects": str(sandbox["objects"]) if "objects" in sandbox.mounts else None,
        "tally": str(sandbox["tmp"] / "compiles"),
        "link_maps": str(sandbox["tmp"] / "link"),
        "aliases": aliases,
        "path_maps": path_maps(sandbox),
        "folders": {kind: [f"{path}/" for path in paths] for kind, paths in folders.items()},
        "beside": {f"{kit}/site/torch/": with_torch},
        "gencode": for_compiler(job.archs),
        "force_archs": job.settings.build.force_archs,
        "has_random_seed": job.cell.toolchain.version >= Version("12.9"),
    }


def _fixed_folders(sandbox: Sandbox) -> list[str]:
    """Those that a remembered probe may read: the compilers' key stands for their content."""
    names = [
        name
        for name in ("toolchain", "toolkit", "tools", "needs", "target")
        if name in sandbox.mounts
    ]
    fixed = [
        *(sandbox[name] for name in names),
        *(sandbox["kit"] / n for n in ("bin", "cuda/bin", "rocm")),
    ]
    return [f"{path}/" for path in fixed]


def _compilers_key(sandbox: Sandbox, key: str) -> str:
    needs = sandbox.host("needs").glob("conda-meta/*.json") if "needs" in sandbox.mounts else ()
    packages = sorted(json.loads(record.read_bytes())["sha256"] for record in needs)
    scripts = [path.read_text() for path in files.walk(sandbox.host("kit") / "real")]
    return files.digest(key, scripts, packages)
