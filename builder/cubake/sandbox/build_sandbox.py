"""The sandbox that a job is compiled and packaged in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cubake import files
from cubake.cache.cache import Cache
from cubake.envs import conda
from cubake.envs.frameworks import framework_index
from cubake.envs.job_locks import JobLocks
from cubake.envs.sdists import PythonPackages
from cubake.envs.uv import point_at
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.host_mounts import expose_framework, expose_libraries
from cubake.sandbox.mounts import mount_conda, mount_wheels
from cubake.sandbox.sdist_build import SdistBuild
from cubake.sandbox.spec import Sandbox


def mount_environments(
    sandbox: Sandbox, job: Job, pins: JobLocks, wheels: Sequence[Path], cache: Cache, log: JobLog
) -> None:
    """Mount the job's environments, installing those that the cache lacks."""
    sandbox.path.insert(0, mount_conda(sandbox, "toolchain", pins.toolchain, cache, log) / "bin")
    mount_conda(sandbox, "old-runtime", pins.base["old-runtime"], cache, log)
    if job.toolkit:
        sandbox.mount("toolkit", job.toolkit.root)
        if job.toolkit.kind == "rocm":
            expose_libraries(sandbox, [])
    for name in ("target", "target-system", "target-python"):
        if name in pins.base:
            mount_conda(sandbox, name, pins.base[name], cache, log)
    if headers := pins.base.get("headers"):
        mount_wheels(sandbox, "headers", headers, cache, log)
    for name in ("build", "out", "prefix"):
        sandbox.folder(name)
    if job.cell.python:
        _mount_python(sandbox, job, pins, wheels, cache, log)


def mount_dependencies(
    sandbox: Sandbox, job: Job, packages: Sequence[Path], cache: Cache, log: JobLog
) -> None:
    """Show the conda packages of the jobs that this one needs, in a prefix of their own."""
    prefix = sandbox.scratch / "needs"
    conda.install_files(
        packages, prefix, sandbox.isolation.mount_point("needs"), job.cell.platform, cache, log
    )
    sandbox.path.insert(0, sandbox.mount("needs", prefix) / "bin")


def _mount_python(
    sandbox: Sandbox, job: Job, pins: JobLocks, wheels: Sequence[Path], cache: Cache, log: JobLog
) -> None:
    mount_conda(sandbox, "python", pins.python, cache, log)
    build = replace(pins.build, tools=pins.base)  # where an artifact's record keeps them

    def fill_venv(folder: Path) -> None:
        uv = PythonPackages(cache, log, framework_index(job), SdistBuild)
        uv.create(folder, sandbox.host("python") / "bin/python")
        uv.install(build, ["--python", folder / "bin/python"], wheels=wheels)
        point_at(folder, sandbox["python"])
        add_installed_framework(sandbox, job, folder)

    mount_wheels(sandbox, "drivers", pins.base["drivers"], cache, log, "--compile-bytecode")
    key = files.digest(
        build.digest,
        pins.python.digest,
        sandbox["python"],
        *map(files.sha256, wheels),
        *(job.installed_framework.sites if job.installed_framework else ()),
    )[:24]
    activate(sandbox, job, cache.folder("envs", key, fill_venv))


def add_installed_framework(sandbox: Sandbox, job: Job, venv: Path) -> None:
    """Let a new virtual environment import the framework that `--framework-from` names."""
    if job.installed_framework:
        sites = expose_framework(sandbox, job.installed_framework)
        # A .pth file, unlike PYTHONPATH, puts them after the environment's own packages.
        lines = "".join(f"import site; site.addsitedir({str(site)!r})\n" for site in sites)
        files.write_text(site_packages(venv, job) / "cubake-framework.pth", lines)


def activate(sandbox: Sandbox, job: Job, venv: Path) -> None:
    sandbox.path.insert(0, sandbox.mount("venv", venv) / "bin")
    sandbox.env["VIRTUAL_ENV"] = str(sandbox["venv"])
    if job.installed_framework:
        expose_framework(sandbox, job.installed_framework)
    if job.cell.framework:
        # The environment is read-only, and compiling a framework's modules anew takes seconds.
        sandbox.env["PYTHONPYCACHEPREFIX"] = str(sandbox["tmp"] / "pycache")
        sandbox.env.pop("PYTHONDONTWRITEBYTECODE", None)


def library_prefixes(sandbox: Sandbox) -> list[Path]:
    """Beside the toolchain, the conda prefixes that the job builds against."""
    return [sandbox[name] for name in ("needs", "target") if name in sandbox.mounts]


def site_packages(venv: Path, job: Job) -> Path:
    return venv / "lib" / f"python{job.cell.python}" / "site-packages"


def framework_site(sandbox: Sandbox, job: Job) -> Path:
    """On the host, the site-packages folder that holds the job's framework."""
    installed = job.installed_framework
    return installed.sites[0] if installed else site_packages(sandbox.host("venv"), job)


def toolkit_root(sandbox: Sandbox, job: Job) -> Path:
    """On the host, the folder that holds CUDA's `bin` and `nvvm`, or ROCm."""
    return job.toolkit.root if job.toolkit else sandbox.host("toolchain")


def cuda_files(sandbox: Sandbox, job: Job) -> tuple[Path, Path]:
    """On the host, CUDA's folders of headers and of libraries."""
    if job.toolkit:
        libraries = job.toolkit.root / "lib64"
        return (
            job.toolkit.root / "include",
            libraries if libraries.exists() else libraries.with_name("lib"),
        )
    toolkit = toolkit_folder(sandbox.host("toolchain"), job)
    return toolkit / "include", toolkit / "lib"


def triple(job: Job) -> str:
    """What conda's compilers and binutils are prefixed with."""
    return f"{job.cell.platform}-conda-linux-gnu"


def toolkit_folder(toolchain: Path, job: Job) -> Path:
    """Where conda keeps CUDA's `include` and `lib`."""
    return (
        toolchain / "targets" / ("x86_64-linux" if job.cell.platform == "x86_64" else "sbsa-linux")
    )
