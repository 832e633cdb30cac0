"""Letting a sandbox use this machine's GPU, if it has one."""

import re
from collections.abc import Iterable
from pathlib import Path

from cubake import files, process
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox
from cubake.spec.catalog import Libraries


def expose_gpu(box: Sandbox, libraries: Libraries, *, devices: bool = True) -> bool:
    """Show the driver's devices and libraries, and nothing of an installed toolkit."""
    if devices and Path("/dev/kfd").exists():
        for device in (Path("/dev/kfd"), *Path("/dev").glob("dri")):
            box.expose(device, device=True)
        box.expose(Path("/sys"))
    if not (devices and Path("/dev/nvidiactl").exists()):
        if (cpus := Path("/sys/devices/system/cpu")).is_dir():
            box.expose(cpus)  # frameworks read it to size their thread pools
        return False
    listing = process.ask(["ldconfig", "-p"], env={"PATH": "/sbin:/usr/sbin:/bin:/usr/bin"}) or ""
    found = re.findall(r"^\s+(\S+) \(libc6,(?:x86-64|AArch64)[^)]*\) => (.+)$", listing, re.M)
    driver = {name: Path(path) for name, path in reversed(found) if libraries.is_driver(name)}
    for name, path in () if box.host_libraries else driver.items():
        box.expose(path, Path("/usr/lib64", name))
    for device in Path("/dev").glob("nvidia*"):
        box.expose(device, device=True)
    box.expose(Path("/sys"))
    return "libcuda.so.1" in driver


def lend_stubs(
    box: Sandbox, stubs: Path, job: Job, needed: Iterable[str], journal: Journal
) -> None:
    """With no driver here, stand the toolkit's stubs in for its `needed` libraries."""
    for soname in filter(job.catalog.libraries.is_driver, sorted(needed)):
        stub = stubs / f"{soname.partition('.so')[0]}.so"
        if stub.exists():
            files.copy(stub, box.scratch / "stubs" / soname)
            box.search_libraries(box.mount("stubs", box.scratch / "stubs"))
            journal.warn(f"this machine has no GPU driver, so checks load a stub of {soname}")
