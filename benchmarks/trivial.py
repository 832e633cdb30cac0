"""`cubake build` here, with each job's compile replaced by writing one line. Run as a script.

Planning, the source, the locks, the digest, the results cache and the output folder are all real.
"""

import sys
from pathlib import Path

from cubake import files
from cubake.build.local_worker import Making
from cubake.build.work_folder import admitted, work_folder
from cubake.cli.main import run
from cubake.records.manifest import Artifact


def _write_line(self: Making) -> dict[Artifact, Path]:
    job = self.inputs.job
    with admitted(self.inputs, self.context, self.log):
        file = work_folder(job, self.context.cache) / f"{job.slug}.tar.gz"
        files.write_text(file, job.id)
    return {Artifact(kind="sdist", path=f"wheelhouse/{file.name}", sha256=files.sha256(file)): file}


if __name__ == "__main__":
    Making.run = _write_line  # type: ignore[method-assign]
    sys.exit(run(["build", *sys.argv[1:]]))
