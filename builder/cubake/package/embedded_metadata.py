"""What every artifact says about itself: how to make it again, and what is in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cubake import files
from cubake.envs.job_locks import JobLocks
from cubake.package import sbom
from cubake.plan.job import Job
from cubake.records import provenance
from cubake.sandbox.build_sandbox import BuildSandbox


@dataclass(frozen=True)
class EmbeddedMetadata:
    provenance: str
    locks: JobLocks

    def write(
        self,
        folder: Path,
        job: Job,
        name: str,
        version: str,
        bundled: Iterable[str],
        sandbox: BuildSandbox,
    ) -> None:
        bill = sbom.bill_of_materials(job, name, version, bundled, self.locks, sandbox)
        for path, text in {
            folder / provenance.FILE: self.provenance,
            folder / "sboms" / sbom.FILE: bill,
        }.items():
            files.write_text(path, text)
            path.chmod(0o644)
