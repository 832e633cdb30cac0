"""Rules on device code: is it there, and will it run?"""

from collections.abc import Iterator, Sequence

from cubake.audit.contents import Contents
from cubake.audit.coverage import cover, driver_floor, kernel_archs
from cubake.audit.policy import AuditPolicy, error, warning
from cubake.records.manifest import Finding


def architectures(together: Sequence[Contents], expected: AuditPolicy) -> Iterator[Finding]:
    """Over all the packages of one build, since one of them may hold all its kernels."""
    with_code = {m: elf for c in together for m, elf in c.binaries.items() if elf.device_code}
    # A bundled library's kernels count only if they are the only ones: it is then the project's.
    own = {m: elf for m, elf in with_code.items() if ".libs/" not in m} or with_code
    held = kernel_archs(own.values())
    missing = [code for code in expected.codes if code not in held]
    if not held and expected.kernels:
        yield error(
            "no-device-code",
            "",
            "it was built for a GPU toolchain, but holds no GPU code. Many projects drop their "
            "kernels unless a switch is set: look for one, and set it in build.env. If there are "
            'no kernels, set check.allow = ["no-device-code"]',
        )
    elif missing and expected.codes_were_asked:
        yield error(
            "arch-missing",
            ", ".join(own),
            f"{', '.join(missing)} was asked for, but the binaries hold "
            f"{', '.join(held) or 'none'}. --force-archs replaces hard-coded flags",
        )
    elif missing and held:
        yield warning(
            "arch-missing",
            ", ".join(own),
            f"the project chose its own architectures, which are kept: {', '.join(held)}. "
            "--force-archs replaces them",
        )


def kernel_images(contents: Contents, expected: AuditPolicy) -> Iterator[Finding]:
    for member, elf in contents.binaries.items():
        for gpu in expected.gpus if elf.device_code else ():
            if cover(elf, gpu, expected.catalog.hardware) == "none":
                held = kernel_archs([elf])
                note = " (`a` code runs on that one capability, `f` code within its family)"
                narrow = any(name[0] != "g" and name[-1] in "af" for name in held)
                yield error(
                    "no-kernel-image",
                    member,
                    f"nothing in it runs on {gpu}: it holds {', '.join(held)}{note * narrow}. "
                    f"Add {gpu.removeprefix('sm_')} to build.archs",
                )


def driver_version(contents: Contents, expected: AuditPolicy) -> Iterator[Finding]:
    if expected.driver is None:
        return
    gpus: Sequence[str | None] = [*expected.gpus] or [None]
    for member, elf in contents.binaries.items():
        floors = [driver_floor(elf, gpu, expected.catalog.hardware) for gpu in gpus]
        floor, reason = max(floors)
        if expected.driver < floor:
            cure = "build a cubin for this GPU" if "PTX" in reason else "build with an older CUDA"
            cure = "pass --compress-mode=none" if "zstd" in reason else cure
            cause = f"it needs driver {floor}, not {expected.driver}: {reason}"
            yield error("driver-too-old", member, f"{cause}. Update the driver, or {cure}")
