from types import SimpleNamespace

import pytest

from cubake import files
from cubake.errors import CubakeError, InputError
from cubake.pipeline.output import Output
from cubake.plan.records import Artifact, JobResult
from helpers import write


def deliver(folder, id, name=None, content="x", abi="cpython"):
    job = SimpleNamespace(covers=(), abi=abi)
    file = write(folder.parent, {"made": content}) / "made"
    artifacts = [Artifact(kind="wheel", path=name, sha256=files.sha256(file))] if name else []
    result = JobResult(id=id, status="built" if name else "failed", artifacts=artifacts)
    Output(folder, None).deliver(job, result, {name: file} if name else {})
    return [job.id for job in Output(folder, None).read().jobs], sorted(
        p.name for p in folder.glob("*.whl")
    )


def test_a_later_build_adds_its_jobs_and_replaces_its_own_files(tmp_path):
    dist = tmp_path / "dist"
    deliver(dist, "r/b", "b-1.whl")
    assert deliver(dist, "r/a", "a-1.whl") == (["r/a", "r/b"], ["a-1.whl", "b-1.whl"])
    assert deliver(dist, "r/a", "a-2.whl") == (["r/a", "r/b"], ["a-2.whl", "b-1.whl"])
    assert deliver(dist, "r/b") == (["r/a", "r/b"], ["a-2.whl"])


def test_one_job_cannot_overwrite_anothers_file(tmp_path):
    deliver(tmp_path / "dist", "r/a", "a.whl", "first")
    with pytest.raises(CubakeError, match="r/a has already made a different"):
        deliver(tmp_path / "dist", "r/b", "a.whl", "second")
    assert (tmp_path / "dist/a.whl").read_text() == "first"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{", "not a manifest"),
        ('{"name": "app"}', "not a manifest"),
        ('{"schema": 1, "jobs": [{"id": "a"}]}', "jobs.0.status Field required"),
        ('{"schema": 2, "jobs": []}', "upgrade cubake"),
        ('{"schema": 2, "jobs": {"a": {}}}', "upgrade cubake"),
    ],
)
def test_a_manifest_that_is_not_ours_is_left_alone(tmp_path, text, expected):
    with pytest.raises(InputError, match=expected):
        Output(write(tmp_path, {"manifest.json": text}), None)
    assert (tmp_path / "manifest.json").read_text() == text


def test_a_wheel_for_all_pythons_replaces_only_its_twin(tmp_path):
    dist = tmp_path / "dist"
    deliver(dist, "r/cuda12.8-torch2.10-py3.11-x86_64", "a.whl", "1", "abi3")
    twin = "r/cuda12.8-torch2.11-py3.12-x86_64"
    assert deliver(dist, twin, "a.whl", "2", "abi3") == ([twin], ["a.whl"])
    with pytest.raises(CubakeError, match="has already made a different"):
        deliver(dist, twin.replace("12.8", "13.0"), "a.whl", "3", "abi3")
