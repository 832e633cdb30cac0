"""Defines the steps that pass compiled objects from a workflow's shards to its build job."""

from cubake.ci import steps
from cubake.ci.steps import NOT_CANCELLED, Table, expression
from cubake.spec.ci import Ci

_FIND_CACHE = "cache=$(cubake cache path)"
_ARTIFACT = f"objects-{expression('matrix.key')}-"


def job_ids(ci: Ci) -> dict[int, str]:
    """Return the id of each shard's job by its number. One shard alone would gain nothing."""
    return {n: f"shard-{n}" for n in range(1, ci.shards + 1)} if ci.shards > 1 else {}


def mark_start() -> Table:
    return steps.run("Note the time", 'touch "$RUNNER_TEMP/started"')


def send_objects(number: int, ci: Ci) -> list[Table]:
    """Return the steps that upload only this run's objects, whatever else the cache holds.

    ccache sets the time of each entry that it writes or reads.
    """
    collect = steps.run(
        "Collect the objects",
        _FIND_CACHE,
        'mkdir -p "$RUNNER_TEMP/shard" "$cache/objects"',
        'cd "$cache"',
        'find objects -type f -newer "$RUNNER_TEMP/started"'
        ' -exec cp --parents -t "$RUNNER_TEMP/shard" {} +',
        when=NOT_CANCELLED,
    )
    return [collect, steps.upload(f"{_ARTIFACT}{number}", f"{expression('runner.temp')}/shard", ci)]


def receive_objects() -> list[Table]:
    """Return the steps that copy every shard's objects into the cache."""
    where = {"pattern": f"{_ARTIFACT}*", "path": f"{expression('runner.temp')}/shards"}
    add = steps.run(
        "Add the shards' objects",
        _FIND_CACHE,
        'mkdir -p "$RUNNER_TEMP/shards"',
        'find "$RUNNER_TEMP/shards" -type d -name objects -prune'
        r' -exec cp -R {} "$cache" \;',
    )
    return [steps.uses("Download", "actions/download-artifact", where), add]
