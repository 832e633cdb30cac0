"""The sandbox that a job is compiled and packaged in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cubake import files
from cubake.envs import conda
from cubake.envs.frameworks import framework_index
from cubake.envs.locks import JobPins
from cubake.envs.pypi import point_at
from cubake.envs.sdists import PythonPackages
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.sandbox.hostparts import expose_framework, expose_libraries
from cubake.sandbox.mounts import mount_conda, mount_wheels
from cubake.store.cache import Cache


def furnish(
    box: Sandbox, job: Job, pins: JobPins, wheels: Sequence[Path], cache: Cache, journal: Journal
) -> None:
    """Mount the job's environments, installing those that the cache lacks."""
    box.path.insert(0, mount_conda(box, "toolchain", pins.toolchain, cache, journal) / "bin")
    mount_conda(box, "old-runtime", pins.base["old-runtime"], cache, journal)
    if job.toolkit:
        box.mount("toolkit", job.toolkit.root)
        if job.toolkit.kind == "rocm":
            expose_libraries(box, [])
    for name in ("target", "target-system", "target-python"):
        if name in pins.base:
            mount_conda(box, name, pins.base[name], cache, journal)
    if headers := pins.base.get("headers"):
        mount_wheels(box, "headers", headers, cache, journal)
    for name in ("build", "out", "prefix"):
        box.folder(name)
    if job.cell.python:
        _mount_python(box, job, pins, wheels, cache, journal)


def mount_needs(
    box: Sandbox, job: Job, packages: Sequence[Path], cache: Cache, journal: Journal
) -> None:
    """Show the conda packages of the jobs that this one needs, in a prefix of their own."""
    prefix = box.scratch / "needs"
    conda.install_files(
        packages, prefix, box.ground.seen_at("needs"), job.cell.platform, cache, journal
    )
    box.path.insert(0, box.mount("needs", prefix) / "bin")


def _mount_python(
    box: Sandbox, job: Job, pins: JobPins, wheels: Sequence[Path], cache: Cache, journal: Journal
) -> None:
    mount_conda(box, "python", pins.python, cache, journal)
    build = replace(pins.build, tools=pins.base)  # where an artifact's record keeps them

    def fill_venv(folder: Path) -> None:
        uv = PythonPackages(cache, journal, framework_index(job))
        uv.create(folder, box.host("python") / "bin/python")
        uv.install(build, ["--python", folder / "bin/python"], wheels=wheels)
        point_at(folder, box["python"])
        add_installed_framework(box, job, folder)

    mount_wheels(box, "drivers", pins.base["drivers"], cache, journal, "--compile-bytecode")
    key = files.digest(
        build.digest,
        pins.python.digest,
        box["python"],
        *map(files.sha256, wheels),
        *(job.installed_framework.sites if job.installed_framework else ()),
    )[:24]
    activate(box, job, cache.folder("envs", key, fill_venv))


def add_installed_framework(box: Sandbox, job: Job, venv: Path) -> None:
    """Let a new virtual environment import the framework that `--framework-from` names."""
    if job.installed_framework:
        sites = expose_framework(box, job.installed_framework)
        # A .pth file, unlike PYTHONPATH, puts them after the environment's own packages.
        lines = "".join(f"import site; site.addsitedir({str(site)!r})\n" for site in sites)
        files.write_text(site_packages(venv, job) / "cubake-framework.pth", lines)


def activate(box: Sandbox, job: Job, venv: Path) -> None:
    box.path.insert(0, box.mount("venv", venv) / "bin")
    box.env["VIRTUAL_ENV"] = str(box["venv"])
    if job.installed_framework:
        expose_framework(box, job.installed_framework)
    if job.cell.framework:
        # The environment is read-only, and compiling a framework's modules anew takes seconds.
        box.env["PYTHONPYCACHEPREFIX"] = str(box["tmp"] / "pycache")
        box.env.pop("PYTHONDONTWRITEBYTECODE", None)


def library_prefixes(box: Sandbox) -> list[Path]:
    """Beside the toolchain, the conda prefixes that the job builds against."""
    return [box[name] for name in ("needs", "target") if name in box.mounts]


def site_packages(venv: Path, job: Job) -> Path:
    return venv / "lib" / f"python{job.cell.python}" / "site-packages"


def framework_site(box: Sandbox, job: Job) -> Path:
    """On the host, the site-packages folder that holds the job's framework."""
    installed = job.installed_framework
    return installed.sites[0] if installed else site_packages(box.host("venv"), job)


def toolkit_root(box: Sandbox, job: Job) -> Path:
    """On the host, the folder that holds CUDA's `bin` and `nvvm`, or ROCm."""
    return job.toolkit.root if job.toolkit else box.host("toolchain")


def cuda_files(box: Sandbox, job: Job) -> tuple[Path, Path]:
    """On the host, CUDA's folders of headers and of libraries."""
    if job.toolkit:
        libraries = job.toolkit.root / "lib64"
        return (
            job.toolkit.root / "include",
            libraries if libraries.exists() else libraries.with_name("lib"),
        )
    toolkit = toolkit_folder(box.host("toolchain"), job)
    return toolkit / "include", toolkit / "lib"


def triple(job: Job) -> str:
    """What conda's compilers and binutils are prefixed with."""
    return f"{job.cell.platform}-conda-linux-gnu"


def toolkit_folder(toolchain: Path, job: Job) -> Path:
    """Where conda keeps CUDA's `include` and `lib`."""
    return (
        toolchain / "targets" / ("x86_64-linux" if job.cell.platform == "x86_64" else "sbsa-linux")
    )
