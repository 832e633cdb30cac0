"""Writing an output folder's page, from its manifest and test results."""

import json
from contextlib import suppress
from pathlib import Path

from cubake import files
from cubake.audit.contents import read_contents
from cubake.audit.coverage import cover_by_gpu
from cubake.errors import CubakeError
from cubake.formats import oci
from cubake.plan import verdicts
from cubake.plan.records import Artifact
from cubake.report.page import Facts, render
from cubake.spec.catalog import Catalog
from cubake.store.built import MANIFEST, read_manifest

PAGE = "report.html"

_NOTED = "logs/.contents.json"
"""So that each file is opened once, not at every build."""


def write_report(output: Path, catalog: Catalog) -> None:
    if not (jobs := read_manifest(output / MANIFEST).jobs):
        return
    noted, facts = {}, {}
    with suppress(OSError, ValueError, TypeError, AttributeError):
        noted = {key: Facts(**f) for key, f in json.loads((output / _NOTED).read_bytes()).items()}
    for artifact in (artifact for job in jobs for artifact in job.artifacts):
        # Another run may be replacing it, and will then write the page itself.
        with suppress(OSError, CubakeError):
            facts[artifact.sha256] = noted.get(artifact.sha256) or _read(artifact, output, catalog)
    if facts != noted:
        files.write_text(output / _NOTED, json.dumps({key: vars(f) for key, f in facts.items()}))
    tests = list(map(verdicts.read_result, sorted(output.glob(f"{verdicts.FOLDER}/*.json"))))
    files.write_text(output / PAGE, render(jobs, facts, tests))


def _read(artifact: Artifact, output: Path, catalog: Catalog) -> Facts:
    file, hardware = output / artifact.path, catalog.hardware
    if artifact.kind == "image":
        return Facts(sum(part.stat().st_size for part in oci.parts(file)), {})
    binaries = {} if artifact.kind == "sdist" else read_contents(file, None).binaries
    return Facts(file.stat().st_size, cover_by_gpu(binaries.values(), hardware))
