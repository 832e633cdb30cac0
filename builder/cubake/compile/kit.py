"""The folder that holds a job's compilers, cubake's programs and the wrapper's settings."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from cubake import files
from cubake.compile.compilers import path_maps, write_compilers
from cubake.compile.runtime import mount_old_runtime
from cubake.envs import conda
from cubake.envs.locks import JobPins
from cubake.fingerprint import code_hash
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.plan.records import Compiles
from cubake.sandbox.box import Sandbox
from cubake.sandbox.workshop import framework_site
from cubake.spec.archs import for_compiler
from cubake.store.cache import Cache

_MODULE_ID = """\
#ifdef __CUDACC__
extern "C" __attribute__((visibility("hidden"))) void CUBAKE_MODULE(void) {}
#endif
"""


@dataclass(frozen=True)
class Kit:
    box: Sandbox
    compilers: str
    """Stands for the compilers, with their flags and all that they find by themselves."""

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
    # Only cache keys hold this. The seeds that reach an object must not depend on cubake's code.
    key = files.digest(code_hash("compile"), pins.toolchain.digest, toolkit, *fixed, box.epoch)
    flags = mount_old_runtime(box, job, pins.toolchain.digest, cache, journal)
    folder = box.scratch / "kit"
    shutil.copytree(_programs(box, cache, journal), folder / "inside")
    box.path.insert(0, box.mount("kit", folder) / "bin")
    if reuse_objects:
        box.mount("objects", cache.area("objects"), writable=True)
    write_compilers(box, job, flags)
    aliases = _link_aliases(box, job)
    files.copy(folder / "inside/sitecustomize.py", folder / "pythonpath/sitecustomize.py")
    (folder / "module_id.h").write_text(_MODULE_ID)
    compilers = _compilers_key(box, key)
    settings = _wrapper_settings(box, job, key, aliases)
    settings |= {"remote": remote, "probes": {"key": compilers, "fixed": _fixed_folders(box)}}
    (folder / "wrapper.json").write_text(json.dumps(settings))
    return Kit(box, compilers)


def _programs(box: Sandbox, cache: Cache, journal: Journal) -> Path:
    """`inside/` with its bytecode, since each call of a compiler starts some of it."""
    sources = sorted(Path(__file__).with_name("inside").glob("*.py"))

    def fill(folder: Path) -> None:
        for source in sources:
            files.copy(source, folder / source.name)
        conda.compile_bytecode(box.host("tools"), folder, journal, "-d", "inside")

    key = files.digest(box.host("tools").name, {s.name: s.read_text() for s in sources})
    return cache.folder("envs", key[:20], fill)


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
    installed = [
        mount.inside
        for name, mount in box.mounts.items()
        if mount.option == "--ro-bind" and name != "needs"
    ]
    folders = {"locked": locked, "installed": installed, "project": [box["src"], box["build"]]}
    return {
        "kit": str(kit),
        "key": key,
        "ccache": str(box["tools"] / "bin/ccache"),
        "objects": str(box["objects"]) if "objects" in box.mounts else None,
        "tally": str(box["tmp"] / "compiles"),
        "link_maps": str(box["tmp"] / "link"),
        "aliases": aliases,
        "path_maps": path_maps(box),
        "folders": {kind: [f"{path}/" for path in paths] for kind, paths in folders.items()},
        "beside": {f"{kit}/site/torch/": with_torch},
        "gencode": for_compiler(job.archs),
        "force_archs": job.settings.build.force_archs,
        "has_random_seed": job.cell.toolchain.version >= Version("12.9"),
    }


def _fixed_folders(box: Sandbox) -> list[str]:
    """Those that a remembered probe may read: the compilers' key stands for their content."""
    names = [
        name for name in ("toolchain", "toolkit", "tools", "needs", "target") if name in box.mounts
    ]
    fixed = [*(box[name] for name in names), *(box["kit"] / n for n in ("bin", "cuda/bin", "rocm"))]
    return [f"{path}/" for path in fixed]


def _compilers_key(box: Sandbox, key: str) -> str:
    needs = box.host("needs").glob("conda-meta/*.json") if "needs" in box.mounts else ()
    packages = sorted(json.loads(record.read_bytes())["sha256"] for record in needs)
    scripts = [path.read_text() for path in files.walk(box.host("kit") / "real")]
    return files.digest(key, scripts, packages)
