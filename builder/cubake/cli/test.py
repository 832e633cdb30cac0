"""`cubake test`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cubake.cli import annotations, terminal
from cubake.cli.options import Repeated, split
from cubake.cli.progress import watching
from cubake.cli.selectors import Recipes, Selectors, planned
from cubake.envs.lockfile import Mode
from cubake.errors import CubakeError, InputError, Location, suggest
from cubake.journal import Journal
from cubake.pipeline.context import Context, Options
from cubake.pipeline.matching import files_by_job
from cubake.pipeline.publishing import download_published, is_destination
from cubake.pipeline.reporting import write_report
from cubake.pipeline.testbed import Testbed
from cubake.pipeline.testing import Tester, save_result
from cubake.plan.job import Job
from cubake.plan.planner import Plan
from cubake.plan.verdicts import TargetResult
from cubake.report.tests import as_markdown
from cubake.spec.document import SCHEMA
from cubake.spec.workspace import CPU, Workspace
from cubake.store.built import BuiltFile, read_built
from cubake.store.runs import download_run


def test(
    *recipes: Recipes,
    selectors: Selectors | None = None,
    target: Repeated | None = None,
    origin: Annotated[str | None, Parameter(name="--from")] = None,
    run: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    locked: bool = False,
    no_sandbox: bool = False,
    json: bool = False,
) -> int:
    """Run the recipes' test stages on files that are already built.

    Example: `cubake test fusedops --target h100 --from nightly`

    Parameters
    ----------
    target
        The hardware that this machine must have. Default: cpu.
    origin
        A folder of built files, or a destination that they were published to. Default: dist.
    run
        The id of a GitHub Actions run to take the files from.
    output
        The folder for the results. Default: the folder of the files, or dist for downloaded ones.
    locked
        Fail if a lock is missing or stale, instead of writing it.
    no_sandbox
        Run on this machine's own paths, with a clean environment.
    json
        Print the results as JSON.
    """
    if origin and run:
        raise InputError("cannot be used with --from", "keep one", Location("--run"))
    plan, workspace = planned(recipes, selectors, building=False)
    targets = list(dict.fromkeys(split(target or [CPU])))
    for name in (name for name in targets if name not in workspace.settings.targets):
        hint = suggest(name, workspace.settings.targets)
        raise InputError(f"{name!r} is not a target", hint, Location("--target"))
    if not plan.jobs:  # nothing has changed
        if json:
            terminal.emit({"schema": SCHEMA, "targets": []})
        return 0
    origin = origin or "dist"
    remote = bool(run) or is_destination(origin, workspace)
    output = output or Path("dist" if remote else origin)
    mode = Mode.LOCKED if locked else Mode.COMPLETE
    with watching(0) as progress:
        context = Context(workspace, Options(output, locks=mode, isolate=not no_sandbox), progress)
        with tempfile.TemporaryDirectory(dir=context.cache.area("tmp")) as scratch:
            journal = Journal(run or origin, progress)
            if run:
                download_run(run, Path(scratch), journal)
            elif remote:
                ids = {job.id for job in plan.unmerged}
                download_published(
                    origin, workspace, lambda j: j.id in ids or not j.axes, Path(scratch), journal
                )
            built = _chosen(plan, Path(scratch) if remote else Path(origin), run or origin)
            results = _run(plan, built, targets, workspace, context)
    _summarise(results, output)
    write_report(output, workspace.catalog)
    if json:
        terminal.emit({"schema": SCHEMA, "targets": [r.model_dump(mode="json") for r in results]})
    return CubakeError.exit_code * any(result.failed for result in results)


def _chosen(plan: Plan, folder: Path, shown: str) -> dict[Job, list[BuiltFile]]:
    built = files_by_job(plan, read_built(folder))
    if not any(job.recipe in plan.recipes for job in built):
        hint = "give the recipe and --set options that it was built with"
        raise InputError("holds no file of the chosen jobs", hint, Location(shown))
    for file in (file for made in built.values() for file in made):
        file.verify()
    return built


def _run(
    plan: Plan,
    built: dict[Job, list[BuiltFile]],
    targets: Sequence[str],
    workspace: Workspace,
    context: Context,
) -> list[TargetResult]:
    results = []
    for name in targets:
        result = Tester(Testbed(name, workspace, context, built)).run(
            [job for job in built if job.recipe in plan.recipes]
        )
        save_result(result, context.options.output)
        annotations.summarise(as_markdown(result))
        results.append(result)
    return results


def _summarise(results: Sequence[TargetResult], output: Path) -> None:
    rows = [
        [
            result.target,
            Path(file.path).name,
            file.status,
            ", ".join(f"{stage.name} {stage.status}" for stage in file.stages) or file.reason,
            str(output / file.log) * (file.status == "failed"),
        ]
        for result in results
        for file in result.artifacts
    ]
    if rows:
        terminal.table(["target", "file", "result", "stages", "log"], rows)
    for result in results:
        if result.error:
            terminal.say(result.error, "error", "bold red")
        elif all(file.status == "unfit" for file in result.artifacts):
            terminal.warn(f"no file fits {result.target}, so nothing was tested there")
