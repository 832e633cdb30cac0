"""The part of a job that needs its compilers, on this machine or on a cluster's worker."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from cubake import files
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.work_folder import admitted
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.records.manifest import Artifact, CacheStats, Finding
from cubake.spec.names import SUBDIRS


@dataclass
class Making:
    """Its fields hold what is known so far, for the record of a job that fails too."""

    inputs: Inputs
    context: Context
    log: JobLog
    began: float = field(default_factory=time.monotonic)
    compiles: CacheStats = field(default_factory=CacheStats)
    findings: list[Finding] = field(default_factory=list)
    worker: str = ""

    def run(self) -> dict[Artifact, Path]:
        from cubake.build.engines import Stages

        job, context, log = self.inputs.job, self.context, self.log
        stages = Stages(self.inputs, context, log)
        with admitted(self.inputs, context, log), context.cache.guarding_environments():
            self.began = time.monotonic()
            try:
                made = {_artifact(job, file): file for file in stages.run()}
            finally:
                self.inputs = stages.inputs
                self.compiles, self.findings = stages.compiles, stages.findings
            if "image" in job.outputs:
                from cubake.build.imaging import Imaging

                imaging = Imaging(self.inputs, context, log)
                made.update([imaging.run(list(made.values()), stages.imports)])
                self.inputs = imaging.inputs
        return made


def _artifact(job: Job, file: Path) -> Artifact:
    if file.suffix == ".whl":
        return Artifact(kind="wheel", path=f"wheelhouse/{file.name}", sha256=files.sha256(file))
    if job.cell.sdist:
        return Artifact(kind="sdist", path=f"wheelhouse/{file.name}", sha256=files.sha256(file))
    subdir = "noarch" if file.parent.name == "noarch" else SUBDIRS[job.cell.platform]
    return Artifact(kind="conda", path=f"conda/{subdir}/{file.name}", sha256=files.sha256(file))
