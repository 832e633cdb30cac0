import threading

import pytest

from cubake import process
from cubake.build.scheduler import Scheduler
from cubake.build.worker import Failure, Outcome
from cubake.cache import history
from cubake.errors import Interrupted
from cubake.log import JobLog, Reporter
from fakes import build_run, job

FAILED = Outcome(error=Failure("no"))


def statuses(finished):
    return [each.result.status for each in finished]


def sleep(_inputs):
    process.run(["/bin/sleep", "600"], env={}, log=JobLog("sleep", Reporter()))


def test_a_job_runs_after_its_dependency_and_gets_its_files(tmp_path):
    seen = {}

    def on_build(inputs):
        files = inputs.dependency_files("wheel", run.services.trees)
        seen[inputs.job.name] = [file.read_text() for file in files]

    run = build_run(tmp_path, on_build=on_build, limit=4)
    jobs = [base := job("base"), middle := job("middle", base), job("top", middle)]
    assert statuses(Scheduler(run).run(jobs)) == ["built"] * 3
    assert seen == {"base": [], "middle": [base.id], "top": [base.id, middle.id]}


def test_the_longest_chain_and_new_jobs_start_first(tmp_path):
    run = build_run(tmp_path)
    jobs = [job("short"), base := job("base"), job("long"), job("new"), job("top", base)]
    for each, seconds in zip(jobs, [1, 2, 10, None, 20], strict=True):
        if seconds:
            last = history.LastBuild(seconds=seconds, inputs={})
            history.record_build(each, run.services.cache, last)
    Scheduler(run).run(jobs)
    assert run.worker.names("enqueue")[:3] == ["new", "base", "long"]


def test_only_two_jobs_beyond_the_workers_limit_are_started(tmp_path):
    together = threading.Barrier(4)
    run = build_run(tmp_path, on_build=lambda _: together.wait(60) and None, limit=2)
    assert statuses(Scheduler(run).run([job(f"j{n}") for n in range(8)])) == ["built"] * 8
    calls = [call for call, _ in run.worker.calls]
    assert calls[: calls.index("release")].count("enqueue") == 4


def test_a_failure_skips_its_dependents_and_no_others(tmp_path):
    run = build_run(tmp_path, on_build=lambda i: FAILED if i.job.name == "bad" else None)
    finished = Scheduler(run).run([bad := job("bad"), job("top", bad), job("other")])
    assert statuses(finished) == ["failed", "skipped", "built"]
    assert [each.exit_code for each in finished] == [1, 0, 0]
    assert (sorted(run.worker.names("keep")), run.worker.names("release")) == (
        ["bad", "top"],
        ["other"],
    )


def test_fail_fast_ends_the_programs_of_other_jobs(tmp_path):
    run = build_run(tmp_path, on_build=lambda i: FAILED if i.job.name == "bad" else sleep(i))
    finished = Scheduler(run, fail_fast=True).run([job(name) for name in ("a", "bad", "b", "c")])
    assert statuses(finished) == ["skipped", "failed", "skipped", "skipped"]
    assert "c" not in run.worker.names("build")
    assert {entry.error for entry in run.dist.read().jobs} == {"no", "another job failed first"}


def test_the_time_budget_cancels_this_run_and_not_the_next(tmp_path):
    (ended,) = Scheduler(build_run(tmp_path, on_build=sleep), time_budget=0.01).run([job("a")])
    assert (ended.result.status, ended.exit_code) == ("skipped", 1)
    assert statuses(Scheduler(build_run(tmp_path)).run([job("a")])) == ["built"]


def test_an_interruption_ends_every_job_and_is_raised(tmp_path):
    def on_build(inputs):
        if inputs.job.name == "b":
            raise Interrupted
        sleep(inputs)

    run = build_run(tmp_path, on_build=on_build)
    with pytest.raises(Interrupted):
        Scheduler(run).run([job("a"), job("b")])
    assert sorted(run.worker.names("keep")) == ["a", "b"]
