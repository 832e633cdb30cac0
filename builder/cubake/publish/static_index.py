"""Publishes to a folder or a bucket: first the files, then the manifest, then the pages.

The manifest only grows, and the pages follow from it alone. So whoever writes a page last lists
everyone's files, and any later publish completes an interrupted one.
"""

import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pydantic import ValidationError

from cubake import files, process
from cubake.dist.read import MANIFEST, DistContents, DistFile
from cubake.errors import CubakeError, InputError, Location
from cubake.log import JobLog
from cubake.publish import pages
from cubake.publish.changes import AlreadyPublished, Change, by_name, file_change, uploads
from cubake.publish.describing import Description, describe
from cubake.publish.published_manifest import (
    Entry,
    Layout,
    PublishedJob,
    PublishedManifest,
    path_in,
    read_published_manifest,
)
from cubake.publish.storage import Storage, Stored
from cubake.records import test_results
from cubake.records.manifest import JobResult
from cubake.spec.catalog import Catalog

_ATTEMPTS = 60
_READS_AT_ONCE = 8


@dataclass(frozen=True)
class _Item:
    """An `_Item` is a built file to publish, with its manifest entry and its wheel metadata."""

    built: DistFile
    entry: Entry
    release: PublishedJob
    metadata: bytes | None


class StaticIndex:
    """`StaticIndex` is the `Publisher` that keeps pip and conda indexes in a `Storage`."""

    kinds = ("wheel", "sdist", "conda")

    def __init__(
        self, storage: Storage, layout: Layout | None, catalog: Catalog, log: JobLog
    ) -> None:
        """If `layout` is None, the destination keeps the layout that it already has."""
        self._storage = storage
        self._layout = layout
        self._catalog = catalog
        self._log = log
        self._descriptions: dict[str, Description] = {}

    def plan(self, built: DistContents) -> list[Change]:
        manifest, version = self._read_manifest()
        items = self._items(built, manifest.layout)
        present = {item.entry.path: self._storage.sha256(item.entry.path) for item in items}
        _refuse_other_bytes(items, {path: e.sha256 for path, e in manifest.entries.items()})
        _refuse_other_bytes(items, {path: sha256 for path, sha256 in present.items() if sha256})
        changes = [
            file_change(item.built, item.entry.path, present=bool(present[item.entry.path]))
            for item in items
        ]
        sidecars = _sidecar_files(items, built, manifest)
        found = self._read(list(sidecars))
        changes += [_text_change(key, None) for key in sidecars if not found[key]]
        merged = manifest.adding(item.release for item in items)
        if merged != manifest:
            changes.append(Change(action="update" if version else "create", path=MANIFEST))
        wanted = self._pages(merged)
        found = self._read(list(wanted))
        # Pages are written after the manifest, so a fresh manifest explains others' pages too.
        latest = self._read_manifest()[0].adding(item.release for item in items)
        self._refuse_foreign(found, self._pages(latest))
        for key, rival in self._read(pages.rivals(wanted)).items():
            if rival:
                raise self._foreign(key, "would hide what cubake publishes")
        return changes + [_text_change(key, found[key]) for key in _stale(wanted, found)]

    def apply(self, built: DistContents, changes: Sequence[Change]) -> None:
        manifest, _ = self._read_manifest()
        items, missing = self._items(built, manifest.layout), uploads(changes)
        for item in items:
            if item.entry.path in missing:
                self._send(item)
            self._storage.discard_partial(item.entry.path)
        planned = {change.path for change in changes}
        for key, content in _sidecar_files(items, built, manifest).items():
            if key in planned:
                self._create(key, content)
        self._log.stage("indexing")
        self._write_pages(self._record(items))

    def _read_manifest(self) -> tuple[PublishedManifest, str | None]:
        found = read_published_manifest(self._storage)
        manifest, version = found or (PublishedManifest(layout=self._layout or "index"), None)
        if self._layout not in (None, manifest.layout):
            raise InputError(
                f"{self._storage.address} has the layout {manifest.layout!r}, not {self._layout!r}",
                "set the destination's layout back, or give it another url",
            )
        return manifest, version

    def _items(self, built: DistContents, layout: Layout) -> list[_Item]:
        for file in built.files:
            if file.artifact.path not in self._descriptions:
                self._descriptions[file.artifact.path] = describe(file, self._catalog)

        def path(file: DistFile) -> str:
            subdir = self._descriptions[file.artifact.path].listing.subdir
            return path_in(layout, file.file.name, subdir)

        return [
            _item(file, key, self._descriptions[file.artifact.path])
            for key, file in by_name(built.files, path).items()
        ]

    def _send(self, item: _Item) -> None:
        key, sha256 = item.entry.path, item.entry.sha256
        self._log.stage(f"sending {item.entry.name}")
        for _ in self._attempts(key):
            if self._storage.send(key, item.built.file, sha256, self._log):
                return
            if theirs := self._storage.sha256(key):
                _refuse_other_bytes([item], {key: theirs})
                return

    def _create(self, key: str, content: bytes) -> None:
        for _ in self._attempts(key):
            if self._storage.write(key, content, None) or self._storage.read(key):
                return

    def _record(self, items: Sequence[_Item]) -> PublishedManifest:
        for _ in self._attempts(MANIFEST):
            manifest, version = self._read_manifest()
            merged = manifest.adding(item.release for item in items)
            if merged == manifest or self._storage.write(MANIFEST, merged.encode(), version):
                break
        return merged

    def _write_pages(self, manifest: PublishedManifest) -> None:
        wanted = self._pages(manifest)
        for _ in self._attempts("the indexes"):
            # The pages are read before the manifest, so none of them is newer than it.
            found = self._read(list(wanted))
            wanted = self._pages(self._read_manifest()[0])
            self._refuse_foreign(found, wanted)
            if wanted.keys() <= found.keys() and all(
                self._storage.write(key, wanted[key], old.version if (old := found[key]) else None)
                for key in _stale(wanted, found)
            ):
                return

    def _refuse_foreign(self, found: dict[str, Stored | None], wanted: dict[str, bytes]) -> None:
        for key, old in found.items():
            if (
                old
                and key in wanted
                and not pages.is_earlier_version(key, old.content, wanted[key])
            ):
                raise self._foreign(key, "would lose its entries")

    def _foreign(self, key: str, consequence: str) -> InputError:
        return InputError(
            f"is an index that cubake did not write, and {consequence}",
            "publish to another folder or prefix, or move that file away if nobody needs it",
            Location(f"{self._storage.address}/{key}"),
        )

    def _pages(self, manifest: PublishedManifest) -> dict[str, bytes]:
        rendered = (
            pages.render(list(manifest.entries.values())) if manifest.layout == "index" else {}
        )
        keyed = {}
        for key, content in rendered.items():
            keyed[key] = content
            if not self._storage.finds_index_html:
                keyed[key.removesuffix("index.html")] = content
        return keyed

    def _read(self, keys: Sequence[str]) -> dict[str, Stored | None]:
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            return dict(zip(keys, pool.map(self._storage.read, keys), strict=True))

    def _attempts(self, what: str) -> Iterator[None]:
        for attempt in range(1, _ATTEMPTS + 1):
            process.check_cancelled()
            yield
            time.sleep(random.uniform(0, min(2, 0.05 * attempt)))
        message = f"{self._storage.address}: others kept changing {what}"
        raise CubakeError(message, "publish again, which finishes it")


def _item(file: DistFile, path: str, about: Description) -> _Item:
    job = file.job or _bare_job(file, about)
    digest = job.digest or files.digest([artifact.sha256 for artifact in job.artifacts])
    try:
        entry = Entry(**file.artifact.model_dump() | {"path": path, "listing": about.listing})
    except ValidationError:
        hint = "keep to letters, digits and . _ + ! -"
        raise InputError("has a name that cannot be published", hint, Location(file.file)) from None
    release = PublishedJob(**job.model_dump() | {"artifacts": [entry], "digest": digest, "log": ""})
    return _Item(file, entry, release, about.metadata)


def _bare_job(wheel: DistFile, about: Description) -> JobResult:
    """Make up a job for a wheel that has no manifest. Like a real job's, its id has no version."""
    listing, tags = about.listing, wheel.file.stem.split("-")[-3:]
    point = "-".join(filter(None, [listing.toolchain_tag, listing.built_for, *tags]))
    return JobResult(
        id=f"{listing.project}/{point}",
        status="built",
        artifacts=(wheel.artifact,),
        toolchain_tag=listing.toolchain_tag or "",
    )


def _sidecar_files(
    items: Sequence[_Item], built: DistContents, manifest: PublishedManifest
) -> dict[str, bytes]:
    """Return the files written once beside the artifacts: wheel metadata and test results."""
    if manifest.layout == "flat":
        return {}
    texts = {f"{item.entry.path}.metadata": item.metadata for item in items if item.metadata}
    hashes = {item.entry.sha256 for item in items}
    for result in built.tests:
        if ours := tuple(tested for tested in result.artifacts if tested.sha256 in hashes):
            text = result.model_copy(update={"artifacts": ours}).model_dump_json(indent=1) + "\n"
            texts[f"{test_results.FOLDER}/{files.digest(text)[:16]}.json"] = text.encode()
    return texts


def _refuse_other_bytes(items: Sequence[_Item], published: dict[str, str]) -> None:
    entries = (item.entry for item in items)
    if names := [e.path for e in entries if published.get(e.path, e.sha256) != e.sha256]:
        raise AlreadyPublished(names)


def _stale(wanted: dict[str, bytes], found: dict[str, Stored | None]) -> list[str]:
    return [key for key in wanted if (old := found[key]) is None or old.content != wanted[key]]


def _text_change(key: str, old: Stored | None) -> Change:
    return Change(action="update" if old else "create", path=key)
