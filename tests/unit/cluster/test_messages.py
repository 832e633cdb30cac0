import pytest

from cubake.build.inputs import JobInputs
from cubake.cli.selectors import planned
from cubake.cluster.messages import from_json, to_json
from cubake.records.manifest import JobResult
from fakes import FakeResolver
from helpers import ROOT


@pytest.mark.parametrize("recipe", ["fusedops", "batchla-py", "nightly", "torchsort"])
def test_a_jobs_inputs_keep_their_digest_through_json(monkeypatch, recipe):
    monkeypatch.chdir(ROOT)
    jobs = planned([recipe], None, building=False)[0].jobs
    finished = {job.id: JobResult(id=job.id, status="built", digest=job.id) for job in jobs}
    for job in (jobs[0], jobs[-1]):
        inputs = FakeResolver().resolve_inputs(job, None, finished)
        arrived = from_json(JobInputs, to_json(inputs))
        assert arrived.digest_fields() == inputs.digest_fields()
        assert (arrived.job.settings, arrived.job.catalog) == (job.settings, job.catalog)
