"""`cubake build` here, with a worker that writes one line for each job. Run as a script.

Planning, the source, the locks, the digest, the results cache and the output folder are all real.
Its arguments are the output folder and, optionally, `--locked`. It prints the manifest.
"""

import sys
from pathlib import Path

from cubake import files
from cubake.build.inputs import JobInputs
from cubake.build.local_worker import LocalWorker
from cubake.build.options import BuildOptions
from cubake.build.services import open_services
from cubake.build.worker import Outcome
from cubake.cli.selectors import planned
from cubake.commands.build import build_plan
from cubake.log import JobLog, Reporter
from cubake.records.manifest import Artifact, Manifest


class TrivialWorker(LocalWorker):
    """Compiles and checks nothing."""

    def build(self, inputs: JobInputs, log: JobLog) -> Outcome:
        path = f"wheelhouse/{inputs.job.slug}.tar.gz"
        files.write_text(file := self.artifact_folder(inputs.job) / path, inputs.job.id)
        return Outcome((Artifact(kind="sdist", path=path, sha256=files.sha256(file)),))

    def finish(self, inputs: JobInputs, built: Outcome, log: JobLog) -> Outcome:
        return built


if __name__ == "__main__":
    plan, workspace = planned([], None)
    services = open_services(BuildOptions(locked="--locked" in sys.argv))
    worker, output = TrivialWorker(services), Path(sys.argv[1])
    summary = build_plan(plan, workspace, services, worker, output, Reporter())
    print(Manifest(jobs=tuple(summary.results)).model_dump_json())
