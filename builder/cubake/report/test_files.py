"""Writes a target's test results into an output folder."""

from collections.abc import Iterable
from pathlib import Path

from cubake.dist.inventory import open_inventory, prepare_output
from cubake.dist.read import MANIFEST
from cubake.records import test_results
from cubake.records.manifest import PAGE
from cubake.records.test_results import TargetResult
from cubake.report.tests import as_junit, as_markdown


def reserve_results(targets: Iterable[str], output: Path) -> None:
    """Raise an error before any test runs if saving the results would overwrite a user's file."""
    prepare_output(output)
    paths = [path for target in targets for path in test_results.result_files(target)]
    if (output / MANIFEST).exists():
        paths.append(PAGE)
    with open_inventory(output) as inventory:
        inventory.require_replaceable(paths)


def claim_log(target: str, name: str, output: Path) -> str:
    """Return the path of the log for testing the file called `name`."""
    log = f"{test_results.FOLDER}/{target}/{name}.log"
    with open_inventory(output) as inventory:
        inventory.claim([log])
    return log


def save_result(result: TargetResult, output: Path) -> None:
    """Save `result`, merged with the target's earlier results for other files."""
    record, junit, markdown = test_results.result_files(result.target)
    with open_inventory(output) as inventory:
        path = output / record
        earlier = test_results.read_result(path).artifacts if path.exists() else ()
        merged = {file.path: file for file in (*earlier, *result.artifacts)}
        combined = result.model_copy(update={"artifacts": tuple(merged.values())})
        inventory.write_text(record, combined.model_dump_json(indent=2) + "\n")
        inventory.write_text(junit, as_junit(combined))
        inventory.write_text(markdown, as_markdown(combined))
