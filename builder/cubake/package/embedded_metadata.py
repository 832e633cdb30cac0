"""Writes an artifact's provenance and its bill of materials into the artifact itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubake import files
from cubake.envs.job_locks import JobLocks
from cubake.formats import cyclonedx
from cubake.package import sbom
from cubake.plan.job import Job
from cubake.records import provenance
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.spec.downloads import Download


@dataclass(frozen=True)
class EmbeddedMetadata:
    """The text of a job's `cubake.json`, and the pins that its bill of materials lists."""

    provenance: str
    locks: JobLocks
    downloads: Sequence[Download]

    def write(
        self,
        folder: Path,
        job: Job,
        name: str,
        version: str,
        bundled: Iterable[str],
        sandbox: BuildSandbox,
    ) -> None:
        """Write both files into `folder`, which is a wheel's `.dist-info` or a conda recipe's."""
        bill = sbom.bill_of_materials(
            job, name, version, bundled, self.locks, self.downloads, sandbox
        )
        for path, text in {
            folder / provenance.FILE: self.provenance,
            folder / "sboms" / cyclonedx.FILE: bill,
        }.items():
            files.write_text(path, text)
            path.chmod(0o644)
