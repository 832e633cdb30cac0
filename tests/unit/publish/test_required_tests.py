from pathlib import Path

import pytest

from cubake.dist.read import DistFile
from cubake.publish.required_tests import held_back
from cubake.records.manifest import Artifact
from cubake.records.test_results import TargetResult


def result(target, status, sha256="ours"):
    verdict = {"job": "ops/cpu", "path": "ops.whl", "sha256": sha256, "status": status}
    return TargetResult(target=target, artifacts=[verdict])


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ([result("a", "passed"), result("b", "flaky")], None),
        ([result("a", "unfit"), result("b", "flaky")], None),
        ([result("a", "passed")], "not tested on b"),
        ([result("a", "passed"), result("b", "passed", "rebuilt")], "not tested on b"),
        ([result("a", "passed"), result("b", "passed"), result("b", "failed")], "failed on b"),
        (
            [result("a", "unfit"), result("b", "unfit"), result("c", "passed")],
            "cannot run on a or b, so it was never tested",
        ),
    ],
)
def test_every_required_target_must_have_a_verdict(results, reason):
    file = DistFile(Artifact(kind="wheel", path="ops.whl", sha256="ours"), Path("ops.whl"), None)
    assert held_back([file], results, ["a", "b"]).get("ops.whl") == reason
    assert not held_back([file], results, [])


def test_a_target_that_tested_nothing_excuses_no_file():
    file = DistFile(Artifact(kind="wheel", path="ops.whl", sha256="ours"), Path("ops.whl"), None)
    idle = result("a", "unfit").model_copy(update={"error": "no file fits a"})
    reasons = held_back([file], [idle, result("b", "passed")], ["a", "b"])
    assert reasons == {"ops.whl": "nothing at all was tested on a"}
