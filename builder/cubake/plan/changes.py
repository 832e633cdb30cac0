"""Finds the files that each job depends on, and the jobs that a change in git affects."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cubake import host, process
from cubake.errors import InputError, Location
from cubake.plan import images
from cubake.plan.job import Job
from cubake.spec.patterns import matcher
from cubake.spec.placeholders import used_in
from cubake.spec.recipe import RECIPE_BASE, is_fetched
from cubake.spec.templates import stage_templates, templates
from cubake.spec.workspace import Workspace


@dataclass(frozen=True)
class Watched:
    """A file or a folder whose change affects a job. It need not exist."""

    path: Path
    exclude: tuple[str, ...] = ()

    def holds_any(self, changed: Collection[Path]) -> bool:
        excluded = matcher(self.exclude)
        # git names a link that was changed, and for a file in a submodule only the submodule.
        for own in {self.path.resolve(), Path(os.path.normpath(self.path))}:
            inside = (path.relative_to(own) for path in changed if path.is_relative_to(own))
            if any(path in changed for path in (own, *own.parents)) or any(
                not excluded(str(name)) for name in inside
            ):
                return True
        return False


def changed_files(ref: str, root: Path) -> frozenset[Path]:
    """Return the files that differ from the merge base of HEAD and `ref`, committed or not."""

    def git(*arguments: str) -> str | None:
        return process.capture(["git", *arguments], env=host.environment(), cwd=root)

    where = Location("--changed-since")
    if not (top := git("rev-parse", "--show-toplevel")):
        hint = "run it in a clone, with git on PATH"
        raise InputError(f"{root} is not in a git repository", hint, where)
    root = Path(top.removesuffix("\n"))
    if not (base := git("merge-base", "--end-of-options", ref, "HEAD")):
        hint = "check its spelling; a shallow clone needs `git fetch --unshallow`"
        raise InputError(f"{ref!r} is not a commit that shares history with HEAD", hint, where)
    tracked = git("diff", "--name-only", "--no-renames", "-z", base.strip(), "--")
    new = git("ls-files", "-z", "--others", "--exclude-standard")
    if tracked is None or new is None:
        raise InputError(f"git could not compare with {ref}", "see what `git status` says", where)
    return frozenset(root / name for name in (tracked + new).split("\0") if name)


def affected(jobs: Sequence[Job], changed: Collection[Path], workspace: Workspace) -> list[Job]:
    """Return the changed jobs and the jobs that depend on them, with all of their dependencies."""
    is_changed = cache(lambda watched: watched.holds_any(changed))
    touched = {job.id for job in jobs if any(map(is_changed, watched_by(job, workspace)))}
    kept: set[str] = set()
    for job in jobs:
        if touched & (ids := {each.id for each in (job, *job.all_dependencies)}):
            kept |= ids
    return [job for job in jobs if job.id in kept]


def watched_by(job: Job, workspace: Workspace) -> Iterator[Watched]:
    """Yield the job's own inputs, without the inputs of its dependencies."""
    source = job.settings.source
    if not is_fetched(source):
        yield Watched(job.recipe.folder / (source.path or "."), source.exclude)
    yield from (Watched(job.recipe.folder / name) for name in named_by_recipe(job))
    if job.recipe.lock:
        yield from map(Watched, (Path(job.recipe.document.origin), job.recipe.lock))
    toolchain, root = job.cell.toolchain, workspace.root
    for folder in {toolchain.file.parent, root / "toolchains"}:
        for name in (f"{toolchain.name}.toml", f"{toolchain.name}.lock", "data"):
            yield Watched(folder / name)
    if workspace.file:
        yield Watched(workspace.file)
    yield from (Watched(root / name) for name in workspace.settings.ci.paths)


def named_by_recipe(job: Job) -> Iterator[str]:
    settings = job.settings
    yield from map(job.fill, settings.source.patches)
    yield from (extra.path for extra in settings.source.extra if extra.path)
    texts = (text for _, text in (*templates(settings), *stage_templates(settings)))
    if any("dir.recipe" in used_in(text) for text in texts):
        yield "."
    if meta := settings.conda.recipe:
        yield meta if (job.recipe.folder / meta).is_dir() else os.path.dirname(meta)
    if "image" in job.outputs:
        if settings.image.containerfile:
            yield from (settings.image.containerfile, settings.image.context)
        base = images.base_of(job)
        if base and not base.startswith(RECIPE_BASE) and os.path.exists(job.recipe.folder / base):
            yield base
