"""Implements `cubake shell`: opens the sandbox that a failed job left behind, or a new one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from cubake import files, host, process
from cubake.build.inputs import artifacts_hash
from cubake.build.resolve import InputResolver
from cubake.build.sandboxes import compiling, work_folder
from cubake.build.services import Services
from cubake.cache.cache import open_cache
from cubake.cache.history import CompileHistory
from cubake.compile.server import compile_server
from cubake.compile.slots import CompileSlots
from cubake.dist.read import MANIFEST, read_manifest
from cubake.dist.replanning import Replanner, recipe_key
from cubake.envs.lock_file import LockMode
from cubake.errors import InputError, suggest
from cubake.log import JobLog, Reporter
from cubake.network.conda_config import network_variables
from cubake.plan.job import Job
from cubake.plan.recipes import RecipeFile, find_recipes
from cubake.plan.selection import Selection
from cubake.records.manifest import JobResult
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.sandbox.saved import SavedSandbox, saved_sandboxes
from cubake.sandbox.spec import network_secrets
from cubake.spec.workspace import Workspace

_SHELL = ("bash", "--norc")


def find_failed(job: str) -> SavedSandbox | None:
    """Return the newest saved sandbox of the failed job that the id or pattern `job` names."""
    found = [s for s in saved_sandboxes(open_cache().subfolder("work")) if _is_named(s.job, job)]
    if not found:
        return None
    if len(ids := list(dict.fromkeys(saved.job for saved in found))) > 1:
        raise InputError(f"several failed jobs match {job!r}", suggest(job, ids))
    if not all(Path(path).exists() for path in found[0].mounted):
        raise InputError(f"parts of {ids[0]}'s sandbox have left the cache", "build it again")
    return found[0]


def find_built(job: str, output: Path) -> JobResult:
    """Return the entry of the output folder's manifest that the id or pattern `job` names."""
    entries = read_manifest(output / MANIFEST).jobs
    found = [entry for entry in entries if _is_named(entry.id, job)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"several jobs match {job!r}", suggest(job, [each.id for each in found]))
    failed = [saved.job for saved in saved_sandboxes(open_cache().subfolder("work"))]
    raise InputError(
        f"no failed job, and no job in {output}, is called {job!r}",
        suggest(job, dict.fromkeys([*(entry.id for entry in entries), *failed]))
        or "build it first, or name its output folder with --output",
    )


def plan_again(
    entry: JobResult, recipe: str | None, output: Path, workspace: Workspace, selection: Selection
) -> Job:
    """Return the job that a manifest's entry stands for. `recipe` says where its recipe is."""
    if entry.toolkit or entry.installed_framework:
        message = f"{entry.id} was built with this machine's own toolkit or framework"
        raise InputError(message, "to open it, make it fail with --set build.before=false")
    cwd = Path.cwd()
    found = find_recipes([recipe], cwd, workspace.root) if recipe else _near(entry, cwd, workspace)
    replanner = Replanner(found, workspace, selection)
    if not replanner.has_recipe(entry):
        raise InputError(f"the recipe of {entry.id} was not found", "name it with --recipe PATH")
    if not (job := replanner.job(entry)):
        raise InputError(f"its recipe no longer has the job {entry.id}", "build the recipe again")
    if job.engine in ("none", "conda-build"):
        raise InputError(f"{job.id} is not compiled in a sandbox", f"read {output / entry.log}")
    return job


@contextmanager
def fresh_sandbox(
    job: Job, output: Path, workspace: Workspace, services: Services, reporter: Reporter
) -> Iterator[BuildSandbox]:
    """Set up the job's sandbox as its build would, with its dependencies from `output`."""
    built = {each.id: each for each in read_manifest(output / MANIFEST).jobs if each.artifacts}
    for dependency in job.all_dependencies:
        if dependency.id not in built:
            raise InputError(f"{job.id} needs {dependency.id}, which {output} lacks", "build it")
        services.trees.register(artifacts_hash(built[dependency.id].artifacts), output.resolve())
    log, work = JobLog(job.id, reporter), work_folder(job, services.cache)
    resolver = InputResolver(workspace, services, LockMode.ADD_MISSING, output)
    inputs = resolver.resolve_inputs(job, log, built)
    with services.cache.exclusive(work):
        try:
            with compiling(inputs, services, log) as compilation:
                yield compilation.sandbox
        finally:
            files.remove(work)  # or the job would seem to have failed


def enter(sandbox: BuildSandbox, command: Sequence[str]) -> int:
    """Run `command`, or else a shell, in an open sandbox. Return its exit status."""
    return process.attach(
        sandbox.command_line(command or _SHELL, sandbox.source),
        env=sandbox.environment() | _terminal_variables(),
        cwd=None if sandbox.isolated else str(sandbox.source),
    )


def open_shell(saved: SavedSandbox, command: Sequence[str]) -> int:
    """Run `command`, or else a shell, with this terminal. Return its exit status."""
    env = saved.env | _terminal_variables()
    if saved.has_network:  # proxies' logins are never saved, so they come from this shell
        env = network_secrets(network_variables()) | env
    with ExitStack() as stack:
        if saved.sockets:
            Path(saved.sockets).mkdir(mode=0o700)
            stack.callback(files.remove, Path(saved.sockets))
            slots, socket = CompileSlots(host.cores(), host.memory()), Path(saved.sockets, "socket")
            stack.enter_context(compile_server(socket, slots, CompileHistory(None), 1))
        return process.attach([*saved.command, *(command or _SHELL)], env=env, cwd=saved.cwd)


def _terminal_variables() -> dict[str, str]:
    return {"TERM": host.variable("TERM") or "dumb", "PS1": r"cubake:\w\$ "}


def _is_named(id: str, pattern: str) -> bool:
    return fnmatchcase(id, pattern) or id.startswith(f"{pattern}/")


def _near(entry: JobResult, cwd: Path, workspace: Workspace) -> list[RecipeFile]:
    """Find the entry's recipe in or just under `cwd` by the recorded key, or else by its name."""
    key = entry.selection and entry.selection.recipe
    paths = [path for glob in ("*", "*/*", "*/*/recipe.toml") for path in cwd.glob(glob)]
    recorded = [[str(path)] for path in (cwd, *paths) if recipe_key(path) == key]
    for arguments in (*recorded, [entry.recipe], []):
        with suppress(InputError):
            found = find_recipes(arguments, cwd, workspace.root)
            if any(file.name == entry.recipe for file in found):
                return found
    return []
