import os
from types import SimpleNamespace

import pytest

from cubake import files
from cubake.commands.merge import merge_outputs
from cubake.dist.inventory import INVENTORY
from cubake.dist.read import read_dist
from cubake.dist.write import DistFolder
from cubake.errors import CubakeError, InputError
from cubake.formats import oci
from cubake.log import JobLog, Reporter
from cubake.records.manifest import Artifact, JobResult
from cubake.records.test_results import TargetResult, read_result
from cubake.report.test_files import reserve_results
from helpers import write


def add_job(folder, id, name=None, content="x", abi="cpython", **axes):
    job = SimpleNamespace(merged_ids=(), abi=abi)
    file = write(folder.parent, {"made": content}) / "made"
    artifacts = [Artifact(kind="wheel", path=name, sha256=files.sha256(file))] if name else []
    result = JobResult(id=id, status="built" if name else "failed", artifacts=artifacts, axes=axes)
    DistFolder(folder, None).add(job, result, {name: file} if name else {})
    return [job.id for job in DistFolder(folder, None).read().jobs], sorted(
        p.name for p in folder.glob("*.whl")
    )


def test_a_later_build_adds_its_jobs_and_replaces_its_own_files(tmp_path):
    dist = tmp_path / "dist"
    add_job(dist, "r/b", "b-1.whl")
    assert add_job(dist, "r/a", "a-1.whl") == (["r/a", "r/b"], ["a-1.whl", "b-1.whl"])
    assert add_job(dist, "r/a", "a-2.whl") == (["r/a", "r/b"], ["a-2.whl", "b-1.whl"])


def test_a_failed_job_keeps_its_files_unlisted_until_it_replaces_them(tmp_path):
    dist = tmp_path / "dist"
    add_job(dist, "r/a", "a-1.whl")
    for _ in range(2):
        assert add_job(dist, "r/a") == (["r/a"], ["a-1.whl"])
    assert (dist / "SHA256SUMS").read_text() == ""
    with pytest.raises(InputError, match="no built file, since r/a failed"):
        read_dist(dist)
    (dist / INVENTORY).unlink()  # as in a CI system's artifact
    assert add_job(dist, "r/a", "a-2.whl") == (["r/a"], ["a-2.whl"])


@pytest.mark.parametrize("name", ["a.whl", "SHA256SUMS"])
def test_a_file_of_the_users_is_not_replaced(tmp_path, name):
    dist = write(tmp_path / "dist", {name: "mine"})
    with pytest.raises(InputError, match=f"{name}: was not written by cubake"):
        add_job(dist, "r/a", "a.whl")
    assert (dist / name).read_text() == "mine"
    assert not (dist / ".gitignore").exists()


def test_a_file_that_the_user_changed_is_kept(tmp_path):
    dist = tmp_path / "dist"
    add_job(dist, "r/a", "a-1.whl")
    write(dist, {"a-1.whl": "signed"})
    add_job(dist, "r/a", "a-1.whl")
    assert [file.read_text() for file in sorted(dist.glob("a-1.*"))] == ["x", "signed"]
    write(dist, {"a-1.whl": "signed again"})
    assert add_job(dist, "r/a", "a-2.whl")[1] == ["a-1.whl", "a-2.whl"]


THEIRS = {
    "conda": "conda/linux-64/repodata.json",
    "image": "images/index.json",
    "wheel": "report.html",
    "sdist": "logs/r-a.log",
}


@pytest.mark.parametrize("kind", THEIRS)
def test_a_build_is_refused_before_it_starts_if_it_would_cost_a_file(tmp_path, kind):
    output = DistFolder(write(tmp_path, {THEIRS[kind]: "mine"}), None)
    with pytest.raises(InputError, match=f"{THEIRS[kind]}: was not written by cubake"):
        output.reserve([kind], ["logs/r-a.log"])
    assert (tmp_path / THEIRS[kind]).read_text() == "mine"


def test_the_log_of_a_stopped_job_is_recognised_without_an_inventory(tmp_path):
    JobLog("r/a", Reporter(), tmp_path / "logs/r-a.log").stage("source")
    DistFolder(tmp_path, None).reserve([], ["logs/r-a.log"])
    assert "logs/r-a.log" in (tmp_path / INVENTORY).read_text()


def test_sums_that_grew_huge_are_refused_unread(tmp_path, monkeypatch):
    add_job(tmp_path / "dist", "r/a", "a.whl")
    os.truncate(tmp_path / "dist/SHA256SUMS", 3 << 30)
    monkeypatch.delattr(files, "sha256")
    with pytest.raises(InputError, match="SHA256SUMS: was changed after cubake wrote it"):
        DistFolder(tmp_path / "dist", None).reserve([], [])


def test_a_wheel_leaves_a_channel_and_images_of_the_users_alone(tmp_path):
    names = [*THEIRS.values(), "images/blobs/sha256/abc", "wheelhouse/theirs.whl", ".gitignore"]
    dist = write(tmp_path / "dist", dict.fromkeys(names, "mine"))
    add_job(dist, "r/a", "wheelhouse/a.whl")
    DistFolder(dist, None).drop(["r/a"], delete=True)
    assert not (dist / "wheelhouse/a.whl").exists()
    assert {(dist / name).read_text() for name in names} == {"mine"}


def test_only_an_images_own_blobs_go_when_it_is_replaced(tmp_path):
    dist = write(tmp_path / "dist", {"images/blobs/sha256/theirs": ""})
    for content in (b"first", b"second"):
        config = oci.write_blob(tmp_path, content)
        image = oci.write_blob(tmp_path, {"config": oci.describe(config), "layers": []})
        path = f"images/blobs/sha256/{image.name}"
        artifact = Artifact(kind="image", path=path, sha256=image.name, tags=["v1"])
        result = JobResult(id="r/a", status="built", artifacts=[artifact])
        DistFolder(dist, None).add_entry(result, {path: image})
        (dist / INVENTORY).unlink()
    DistFolder(dist, None).add_entry(JobResult(id="r/a", status="failed"), {})
    blobs = {blob.name for blob in dist.glob("images/blobs/sha256/*")}
    assert blobs == {"theirs", config.name, image.name}


@pytest.mark.parametrize("name", ["tests/cpu.xml", "tests/cpu.md", "tests/cpu.json"])
def test_test_results_replace_no_file_of_the_users(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: was not written by cubake"):
        reserve_results(["cpu"], write(tmp_path, {name: "mine"}))


def test_a_failure_survives_a_merge_with_a_pass_of_the_same_file(tmp_path):
    for part, status in {"a": "failed", "b": "passed"}.items():
        tested = {"job": "r/a", "path": "a.whl", "sha256": "0", "status": status}
        result = TargetResult(target="cpu", artifacts=[tested]).model_dump_json()
        write(tmp_path / "parts" / part, {"tests/cpu.json": result})
    merge_outputs([tmp_path / "parts"], tmp_path / "dist")
    assert read_result(tmp_path / "dist/tests/cpu.json").failed


@pytest.mark.parametrize("name", ["manifest.json", "tests/cpu.json", "SHA256SUMS"])
def test_a_huge_record_is_refused_unread(tmp_path, name):
    os.truncate(write(tmp_path, {name: ""}) / name, 3 << 30)
    with pytest.raises(InputError, match=f"{name}: is over 256 MiB"):
        read_dist(tmp_path)


def test_one_job_cannot_overwrite_anothers_file(tmp_path):
    add_job(tmp_path / "dist", "r/a", "a.whl", "first")
    with pytest.raises(CubakeError, match="r/a has already made a different"):
        add_job(tmp_path / "dist", "r/b", "a.whl", "second")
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
        DistFolder(write(tmp_path, {"manifest.json": text}), None)
    assert (tmp_path / "manifest.json").read_text() == text


def test_a_wheel_for_all_pythons_replaces_only_its_twin(tmp_path):
    dist = tmp_path / "dist"
    add_job(
        dist,
        "r/a",
        "a.whl",
        "1",
        "abi3",
        toolchain="cuda12.8",
        framework="torch2.10",
        python="3.11",
    )
    newer = {"framework": "torch2.11", "python": "3.12"}
    assert add_job(dist, "r/b", "a.whl", "2", "abi3", toolchain="cuda12.8", **newer) == (
        ["r/b"],
        ["a.whl"],
    )
    with pytest.raises(CubakeError, match="has already made a different"):
        add_job(dist, "r/c", "a.whl", "3", "abi3", toolchain="cuda13.0", **newer)


def test_quick_jobs_share_a_write_and_another_runs_entries_survive(tmp_path, monkeypatch):
    clock = iter([0, 1, *[2] * 20])  # the first write takes a second, and then time stands still
    monkeypatch.setattr("cubake.dist.write.time", SimpleNamespace(monotonic=lambda: next(clock)))
    dist, file = tmp_path / "dist", write(tmp_path, {"a": "a"}) / "a"
    output, job = DistFolder(dist, None), SimpleNamespace(merged_ids=(), abi="cpython")
    output.begin([JobResult(id="r/a", status="skipped")])
    wheel = Artifact(kind="wheel", path="a.whl", sha256=files.sha256(file))
    output.add(job, JobResult(id="r/a", status="built", artifacts=[wheel]), {"a.whl": file})
    assert [entry.status for entry in output.read().jobs] == ["skipped"]
    add_job(dist, "r/b", "b.whl")
    output.flush()
    assert [entry.status for entry in output.read().jobs] == ["built", "built"]
