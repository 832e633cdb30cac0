"""Applies `require-tests`, which holds back the files that have not passed on given targets."""

from collections.abc import Sequence

from cubake.dist.read import DistFile
from cubake.records.test_results import TargetResult


def held_back(
    files: Sequence[DistFile], results: Sequence[TargetResult], targets: Sequence[str]
) -> dict[str, str]:
    """Return why each held-back file may not be published, by its path in the manifest."""
    reasons, blocked = {}, dict[str, str]()
    for file in files:
        tested = targets and file.artifact.kind != "sdist"
        if tested and (reason := _reason(file.artifact.sha256, results, targets)):
            reasons[file.artifact.path] = reason
            blocked.setdefault(_recipe(file), file.file.name)
    for file in files:
        if file.artifact.kind == "sdist" and (other := blocked.get(_recipe(file))):
            reasons[file.artifact.path] = f"{other} is held back"
    return reasons


def _reason(sha256: str, results: Sequence[TargetResult], targets: Sequence[str]) -> str:
    statuses = {
        target: {
            tested.status
            for result in results
            for tested in result.artifacts
            if result.target == target and tested.sha256 == sha256
        }
        for target in targets
    }
    reasons = [f"failed on {target}" for target in targets if "failed" in statuses[target]]
    reasons += [f"not tested on {target}" for target in targets if not statuses[target]]
    if not reasons and all(found == {"unfit"} for found in statuses.values()):
        return f"cannot run on {' or '.join(targets)}, so it was never tested"
    for target in targets:
        own = [result for result in results if result.target == target]
        if statuses[target] and all(result.error and result.ran_nothing for result in own):
            reasons.append(f"nothing at all was tested on {target}")
    return "; ".join(reasons)


def _recipe(file: DistFile) -> str:
    return file.job.recipe if file.job else ""
