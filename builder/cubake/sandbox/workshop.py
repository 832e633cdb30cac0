"""The sandbox that a job is compiled and packaged in."""

from pathlib import Path

from cubake import files
from cubake.envs import conda
from cubake.envs.locks import JobPins, framework_index
from cubake.envs.pins import Pins
from cubake.envs.pypi import Uv, point_at
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.store.cache import Cache


def furnish(box: Sandbox, job: Job, pins: JobPins, cache: Cache, journal: Journal) -> None:
    """Mount the job's environments, installing those that the cache lacks."""
    box.path.insert(0, mount_conda(box, "toolchain", pins.toolchain, cache, journal) / "bin")
    mount_conda(box, "old-runtime", pins.base["old-runtime"], cache, journal)
    mount_conda(box, "python", pins.python, cache, journal)

    def fill_drivers(folder: Path) -> None:
        where: list[str | Path] = ["--python", box.host("tools") / "bin/python", "--target", folder]
        Uv(cache, journal).install(pins.base["drivers"], [*where, "--compile-bytecode"])

    def fill_venv(folder: Path) -> None:
        uv = Uv(cache, journal, framework_index(job))
        uv.create(folder, box.host("python") / "bin/python")
        uv.install(pins.build, ["--python", folder / "bin/python"])
        point_at(folder, box["python"])

    box.mount("drivers", cache.folder("envs", pins.base["drivers"].digest[:20], fill_drivers))
    key = files.digest(pins.build.digest, pins.python.digest, box["python"])[:20]
    activate(box, job, cache.folder("envs", key, fill_venv))
    for name in ("build", "out"):
        box.folder(name)


def mount_conda(box: Sandbox, name: str, pins: Pins, cache: Cache, journal: Journal) -> Path:
    return box.mount(name, conda.environment(pins, box.ground.seen_at(name), cache, journal))


def activate(box: Sandbox, job: Job, venv: Path) -> None:
    box.path.insert(0, box.mount("venv", venv) / "bin")
    box.env["VIRTUAL_ENV"] = str(box["venv"])
    if job.cell.framework:
        # The environment is read-only, and compiling a framework's modules anew takes seconds.
        box.env["PYTHONPYCACHEPREFIX"] = str(box["tmp"] / "pycache")
        box.env.pop("PYTHONDONTWRITEBYTECODE", None)


def site_packages(venv: Path, job: Job) -> Path:
    return venv / "lib" / f"python{job.cell.python}" / "site-packages"


def triple(job: Job) -> str:
    """What conda's compilers and binutils are prefixed with."""
    return f"{job.cell.platform}-conda-linux-gnu"


def toolkit_folder(toolchain: Path, job: Job) -> Path:
    """Where conda keeps CUDA's `include` and `lib`."""
    return (
        toolchain / "targets" / ("x86_64-linux" if job.cell.platform == "x86_64" else "sbsa-linux")
    )
