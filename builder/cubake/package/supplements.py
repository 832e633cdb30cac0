"""What every artifact says about itself: how to make it again, and what is in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cubake import files
from cubake.envs.locks import JobPins
from cubake.package import sbom
from cubake.plan import provenance
from cubake.plan.job import Job
from cubake.sandbox.box import Sandbox


@dataclass(frozen=True)
class Supplements:
    provenance: str
    pins: JobPins

    def write(
        self, folder: Path, job: Job, name: str, version: str, bundled: Iterable[str], box: Sandbox
    ) -> None:
        bill = sbom.bill_of_materials(job, name, version, bundled, self.pins, box)
        for path, text in {
            folder / provenance.FILE: self.provenance,
            folder / "sboms" / sbom.FILE: bill,
        }.items():
            files.write_text(path, text)
            path.chmod(0o644)
