"""What a job's binaries must hold, and must not."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cubake.formats.elf import Elf
from cubake.plan.job import Job
from cubake.plan.records import Finding


def audit(job: Job, binaries: Mapping[Path, Elf]) -> list[Finding]:
    return [*_device_code(job, binaries), *_driver(job, binaries)]


def _device_code(job: Job, binaries: Mapping[Path, Elf]) -> Iterator[Finding]:
    if not job.cell.toolchain.is_gpu:
        return
    # A bundled library's kernels say nothing about the project's.
    own = {
        m: elf
        for m, elf in binaries.items()
        if elf.device_code and not m.parts[0].endswith(".libs")
    }
    held = {code.name for elf in own.values() for code in elf.device_code}
    if not held and not job.expects_kernels:
        return
    if not held:
        message = (
            f"it was built for {job.cell.toolchain.name}, but holds no GPU code. Many projects "
            "drop their kernels when they see no GPU: look for a switch such as FORCE_CUDA and "
            'set it in build.env. If there are no kernels, set check.allow = ["no-device-code"]'
        )
        yield Finding(rule="no-device-code", severity="error", member="", message=message)
    elif missing := [code for arch in job.archs for code in arch.codes if code not in held]:
        asked = bool(job.settings.build.archs or job.settings.build.force_archs)
        found = ", ".join(sorted(held, key=lambda name: (name[0] != "s", len(name), name)))
        message = f"the project chose its own architectures, which are kept: {found}"
        if asked:
            message = f"{', '.join(missing)} was asked for, but the binaries hold {found}"
        yield Finding(
            rule="arch-missing",
            severity="error" if asked else "warning",
            member=", ".join(map(str, own)),
            message=f"{message}. --force-archs replaces the flags that the project hard-codes",
        )


def _driver(job: Job, binaries: Mapping[Path, Elf]) -> Iterator[Finding]:
    is_driver = job.catalog.libraries.is_driver
    for member, elf in binaries.items():
        if any(
            is_driver(re.sub(r"-[0-9a-f]{8}", "", name)) for name in (member.name, elf.soname or "")
        ):
            message = "it belongs to the GPU driver, which must be the user's own. Leave it out"
            yield Finding(
                rule="bundled-driver", severity="error", member=str(member), message=message
            )
        elif needed := list(filter(is_driver, elf.needed)):
            message = (
                f"it needs {needed[0]} to load, so it fails on machines with no GPU driver. "
                "Open the driver on first use, through cudaGetDriverEntryPoint or dlopen"
            )
            yield Finding(
                rule="driver-at-import", severity="warning", member=str(member), message=message
            )
