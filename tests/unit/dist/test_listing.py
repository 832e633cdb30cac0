from cubake.dist.write import DistFolder
from cubake.records.manifest import JobResult


def test_two_runs_that_share_a_folder_keep_each_others_jobs(tmp_path):
    first, second = DistFolder(tmp_path, None), DistFolder(tmp_path, None)
    for output, id in ((first, "r/c"), (second, "r/b"), (first, "r/a")):
        result = JobResult(id=id, status="failed", error="two\nlines, é")
        output.add_entry(result, {})
    manifest = second.read()
    assert [job.id for job in manifest.jobs] == ["r/a", "r/b", "r/c"]
    assert (tmp_path / "manifest.json").read_text() == manifest.model_dump_json(indent=2) + "\n"
