"""Letting a sandbox use this machine's GPU, if it has one."""

import re
from collections.abc import Iterable
from pathlib import Path

from cubake import files, host, process
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.spec import Sandbox
from cubake.spec.catalog import Libraries

_WSL = Path("/usr/lib/wsl")


def expose_gpu(sandbox: Sandbox, libraries: Libraries, *, devices: bool = True) -> bool:
    """Show the driver's devices and libraries, and nothing of an installed toolkit."""
    if devices and Path("/dev/kfd").exists():
        for device in (Path("/dev/kfd"), *Path("/dev").glob("dri")):
            sandbox.expose(device, device=True)
        sandbox.expose(Path("/sys"))
    if not (devices and (Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists())):
        if (cpus := Path("/sys/devices/system/cpu")).is_dir():
            sandbox.expose(cpus)  # frameworks read it to size their thread pools
        return False
    listing = (
        process.capture(["ldconfig", "-p"], env={"PATH": "/sbin:/usr/sbin:/bin:/usr/bin"}) or ""
    )
    found = re.findall(r"^\s+(\S+) \(libc6,(?:x86-64|AArch64)[^)]*\) => (.+)$", listing, re.M)
    driver = {name: Path(path) for name, path in reversed(found) if libraries.is_driver(name)}
    for name, path in () if sandbox.host_libraries else driver.items():
        sandbox.expose(path, Path("/usr/lib64", name))
    if "libcuda.so.1" not in driver and (driver := _driver_on_path(libraries)):
        for name, path in driver.items():
            sandbox.expose(path.resolve())
            (sandbox.scratch / "driver").mkdir(exist_ok=True)
            (sandbox.scratch / "driver" / name).symlink_to(path.resolve())
        sandbox.search_libraries(sandbox.mount("driver", sandbox.scratch / "driver"))
    for device in (*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")):
        sandbox.expose(device, device=True)
    if _WSL.is_dir():  # there the driver's library loads the rest of the driver from this folder
        sandbox.expose(_WSL)
        sandbox.search_libraries(_WSL / "lib")
    sandbox.expose(Path("/sys"))
    return "libcuda.so.1" in driver


def _driver_on_path(libraries: Libraries) -> dict[str, Path]:
    """The driver of a container that has it in LD_LIBRARY_PATH, as on Kubernetes."""
    for folder in map(Path, (host.variable("LD_LIBRARY_PATH") or "").split(":")):
        if folder.is_absolute() and folder.name != "stubs" and (folder / "libcuda.so.1").exists():
            found = (path for path in folder.iterdir() if path.exists())
            return {path.name: path for path in found if libraries.is_driver(path.name)}
    return {}


def mount_driver_stubs(
    sandbox: Sandbox, stubs: Path, job: Job, needed: Iterable[str], log: JobLog
) -> None:
    """With no driver here, stand the toolkit's stubs in for its `needed` libraries."""
    for soname in filter(job.catalog.libraries.is_driver, sorted(needed)):
        stub = stubs / f"{soname.partition('.so')[0]}.so"
        if stub.exists():
            files.copy(stub, sandbox.scratch / "stubs" / soname)
            sandbox.search_libraries(sandbox.mount("stubs", sandbox.scratch / "stubs"))
            log.warn(f"this machine has no GPU driver, so checks load a stub of {soname}")
