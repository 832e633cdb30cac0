"""Where a job's framework comes from, when not from the default index."""

import re
from dataclasses import dataclass

from cubake.plan.job import Job


@dataclass(frozen=True)
class FrameworkIndex:
    package: str
    tag: str
    url: str | None
    """None for PyTorch's own, whose address uv knows."""
    installed: tuple[str, ...] = ()
    """Or from no index at all: these packages are already on this machine."""

    @property
    def name(self) -> str:
        return f"{self.package}-{self.tag}"

    def is_for_another_toolchain(self, pin: str) -> bool:
        """One index may hold them all, and the highest label would win."""
        label = re.search(r"\+(cpu|xpu|cu\d+|rocm\d+\.\d+)", pin)
        return label is not None and label[1] != self.tag


def framework_index(job: Job) -> FrameworkIndex | None:
    framework, build = job.cell.framework, job.framework_build
    if framework and job.installed_framework:
        return FrameworkIndex(framework.module, "installed", None, framework.config.packages)
    if not (framework and build):
        return None
    elsewhere = framework.config.build_per_toolchain and build.name != framework.release.toolchain
    return (
        FrameworkIndex(framework.module, build.tag, job.index) if job.index or elsewhere else None
    )
