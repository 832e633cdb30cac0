"""Defines `cubake verify`, which rebuilds artifacts and prints how they differ."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cubake import __version__
from cubake.build.options import BuildOptions
from cubake.build.restore_inputs import VerifyOptions
from cubake.cli import terminal
from cubake.cli.progress import watching
from cubake.commands.verify import verify as rebuild_and_compare
from cubake.commands.verify import version_advice
from cubake.errors import InputError
from cubake.plan.installed import find_framework
from cubake.plan.toolkit import find_toolkit
from cubake.spec.document import SCHEMA
from cubake.spec.workspace import load_workspace


def verify(
    *files: Annotated[Path, Parameter(name="FILE", help="A wheel or a conda package.")],
    source: Annotated[list[Path] | None, Parameter(json_list=False)] = None,
    toolkit: Path | None = None,
    framework_from: str | None = None,
    offline: bool = False,
    no_sandbox: bool = False,
    json: bool = False,
) -> int:
    """Build an artifact again from the recipe and locks that it carries, and compare.

    Example: `cubake verify dist/wheelhouse/*.whl --source recipes/fusedops`

    Parameters
    ----------
    source
        A local folder or sdist that it was built from. It can repeat.
    toolkit
        The installed toolkit that it was built with, if any.
    framework_from
        The Python whose framework it was built against, if any.
    offline
        Download nothing.
    no_sandbox
        Rebuild without the sandbox.
    json
        Print the outcome as JSON.
    """
    if not files:
        raise InputError("no file is named", "name a wheel or a conda package")
    workspace = load_workspace(Path.cwd())
    verify_options = VerifyOptions(
        source or (),
        find_toolkit(toolkit, workspace.catalog) if toolkit else None,
        find_framework(framework_from, None, workspace.catalog) if framework_from else None,
    )
    options = BuildOptions(offline=offline, isolate=not no_sandbox)
    reports = []
    for file in files:
        with watching(0) as progress:
            compared = rebuild_and_compare(file, verify_options, workspace, options, progress)
        found = compared.differences
        terminal.message(str(file), *(("differs", "bold red") if found else ("identical", "green")))
        for difference in found:
            terminal.message(f"  {difference}")
        if found and compared.built_by != __version__:
            terminal.message(version_advice(file, compared.built_by), "  hint")
        reports.append(
            {
                "path": str(file),
                "identical": not found,
                "built_by": compared.built_by,
                "differences": [d.model_dump() for d in found],
            }
        )
    if json:
        terminal.print_json({"schema": SCHEMA, "files": reports})
    return not all(report["identical"] for report in reports)
