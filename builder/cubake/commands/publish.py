"""Implements `cubake publish`, and finds destinations for the commands that download from one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from cubake import host
from cubake.cache.cache import open_cache
from cubake.dist.read import DistFile, read_dist
from cubake.envs.lock_file import LockMode
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.errors import InputError, suggest
from cubake.log import JobLog
from cubake.network.skopeo import Skopeo
from cubake.publish.changes import Change, Publisher
from cubake.publish.folder import Folder
from cubake.publish.github import GitHub
from cubake.publish.published_manifest import read_published_manifest
from cubake.publish.pypi import PackageIndex
from cubake.publish.readiness import Allowances, require_ready
from cubake.publish.registry import SCHEME, Registry, repository_of
from cubake.publish.required_tests import held_back
from cubake.publish.retrieving import latest_releases, retrieve
from cubake.publish.s3 import Bucket
from cubake.publish.static_index import StaticIndex
from cubake.publish.storage import Storage
from cubake.records.manifest import JobResult
from cubake.redaction import redact
from cubake.spec.workspace import Destination, Workspace


@dataclass(frozen=True)
class Publication:
    """A `Publication` lists what a publish would do. Nothing is written until `apply` is called."""

    address: str
    changes: Sequence[Change]
    held: dict[str, str]
    """The reason for each file that `require-tests` holds back, by its path."""
    apply: Callable[[], None]


def plan_publication(
    destination: str,
    workspace: Workspace,
    source: Path | None,
    include: Sequence[str],
    log: JobLog,
    allowed: Allowances | None = None,
) -> Publication:
    """Choose the files for `destination`, and plan the changes. `source` defaults to `dist/`."""
    settings, allowed = _resolve(destination, workspace), allowed or Allowances()
    if settings.allow_unchecked:
        allowed = replace(allowed, unchecked=True)
    named, source = source is not None, source or Path("dist")
    built = read_dist(source, named=named)
    publisher = _publisher(settings, workspace, log)
    able = [file for file in built.files if file.artifact.kind in publisher.kinds]
    able = [file for file in able if getattr(file.artifact, "publish", True)]
    offered = [file for file in able if _matches(file, settings.include)]
    chosen = [file for file in offered if _matches(file, include or ["*"])]
    if not chosen:
        globs = [*settings.include, *include] if able else publisher.kinds
        takes = ", ".join(glob for glob in globs if glob != "*")
        names = ", ".join(file.file.name for file in built.files[:5])
        message = f"no file in {source} is for this destination, which takes {takes}"
        raise InputError(message, f"check --from and --include; it holds such as {names}")
    # This ignores --include. Otherwise an sdist could be published although its wheels failed.
    reasons = held_back(offered, built.tests, settings.require_tests)
    held = {path: reasons[path] for f in chosen if (path := f.artifact.path) in reasons}
    passed = replace(built, files=[file for file in chosen if file.artifact.path not in held])
    require_ready(passed, allowed)
    log.stage("comparing")
    for file in passed.files:
        file.verify()
    changes = publisher.plan(passed) if passed.files else []

    def apply() -> None:
        if passed.files:
            publisher.apply(passed, changes)

    return Publication(redact(settings.url), changes, held, apply)


def download_published(
    destination: str,
    workspace: Workspace,
    wanted: Callable[[JobResult], bool],
    folder: Path,
    log: JobLog,
) -> None:
    """Fill `folder` like a `dist/`, with the files last published by each wanted job."""
    retrieve(_with_manifest(destination, workspace), wanted, folder, log)


def published_jobs(destination: str, workspace: Workspace) -> Sequence[JobResult]:
    """Return the latest build of each job that was ever published to `destination`."""
    return list(latest_releases(_with_manifest(destination, workspace)).values())


def _with_manifest(destination: str, workspace: Workspace) -> Storage:
    settings = _resolve(destination, workspace)
    if settings.kind:
        message = f"{destination} is of the kind {settings.kind!r}, which keeps no manifest"
        raise InputError(message, "use a folder or a bucket")
    return _storage(settings)


def is_destination(text: str, workspace: Workspace) -> bool:
    """Tell whether `text` is a destination's name, an `s3://` address or a published folder."""
    if text in workspace.settings.destination or text.startswith("s3://"):
        return True
    try:
        return read_published_manifest(Folder(Path(text).expanduser())) is not None
    except (InputError, OSError):
        return False


def image_repository(text: str, workspace: Workspace) -> str | None:
    """Return the OCI repository that a destination's name or address stands for, if any."""
    named = workspace.settings.destination.get(text)
    url = named.url if named else text
    return repository_of(url) if url.startswith(SCHEME) else None


def skopeo_for(repository: str | None, workspace: Workspace, log: JobLog) -> Skopeo:
    host.require_linux()
    cache = open_cache()
    tools = ToolchainLocks(workspace, cache, LockMode.ADD_MISSING).programs("images", log)
    return Skopeo(tools, cache, log, repository and repository.partition("/")[0])


def _resolve(text: str, workspace: Workspace) -> Destination:
    known = workspace.settings.destination
    if named := known.get(text):
        if named.kind or "://" in named.url:
            return named
        return named.model_copy(update={"url": str(workspace.root / Path(named.url).expanduser())})
    if not text.strip():
        raise InputError("the destination is empty", "give a name, a folder or s3://BUCKET/PREFIX")
    # A mistyped name must not become a folder, and pass for a release.
    if known and re.fullmatch(r"[\w-]+", text) and not Path(text).is_dir():
        hint = f"{suggest(text, known)}; for a new folder, write ./{text}"
        raise InputError(f"{text!r} is not a destination", hint)
    return Destination(url=text)


def _publisher(settings: Destination, workspace: Workspace, log: JobLog) -> Publisher:
    if repository := image_repository(settings.url, workspace):
        return Registry(repository, skopeo_for(repository, workspace, log))
    if settings.kind == "pypi":
        return PackageIndex(settings, workspace.catalog, log)
    if settings.kind == "github":
        return GitHub(settings, workspace.catalog, log)
    layout = settings.layout if "layout" in settings.model_fields_set else None
    return StaticIndex(_storage(settings), layout, workspace.catalog, log)


def _storage(settings: Destination) -> Storage:
    if settings.url.startswith("s3://"):
        return Bucket(settings.url, settings.endpoint)
    if "://" in settings.url:
        raise InputError(
            f"{redact(settings.url)} is neither a folder nor an s3:// address",
            'for an index or a release, make it a [destination] with kind = "pypi" or "github"',
        )
    return Folder(Path(settings.url).expanduser())


def _matches(file: DistFile, globs: Sequence[str]) -> bool:
    return any(
        fnmatchcase(name, glob)
        for glob in globs
        for name in (file.file.name, file.artifact.path, *file.artifact.tags)
    )
