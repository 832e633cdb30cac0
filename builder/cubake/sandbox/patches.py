"""Applying a recipe's patches to its source."""

import tempfile
from pathlib import Path

from cubake import files
from cubake.errors import CommandError, CubakeError
from cubake.journal import Journal
from cubake.plan.job import Job
from cubake.sandbox.box import Ground, Sandbox
from cubake.store.cache import Cache
from cubake.store.sources import Snapshot, fingerprint


def patched(job: Job, source: Snapshot, ground: Ground, cache: Cache, journal: Journal) -> Snapshot:
    names = list(map(job.fill, job.settings.source.patches))
    contents = [(job.recipe.folder / name).read_bytes() for name in names]

    def fill(folder: Path) -> None:
        source.copy_to(folder, 0)
        with tempfile.TemporaryDirectory(dir=cache.area("tmp")) as scratch:
            box = Sandbox(ground, Path(scratch), 0)
            box.mount("src", folder, writable=True)
            for name, content in zip(names, contents, strict=True):
                try:
                    _apply(content, box, journal)
                except CommandError as error:
                    raise CubakeError(
                        f"{name} does not apply:\n{error.output.strip()}",
                        "make it again against this version of the source",
                        job.recipe.document.locate("source", "patches"),
                    ) from None

    digest = files.digest(source.digest, contents)
    return Snapshot(cache.folder("sources", digest, fill, fingerprint), digest)


def _apply(content: bytes, box: Sandbox, journal: Journal) -> None:
    """As `git diff` writes it, with a/ and b/, or else with paths from the source's top."""
    (box.host("tmp") / "patch").write_bytes(content.removeprefix(b"\xef\xbb\xbf"))
    patch = [
        "patch",
        "--forward",
        "--force",
        "--no-backup-if-mismatch",
        f"--input={box['tmp']}/patch",
    ]
    failures = []
    for options in (["-p1"], ["-p0"], ["-p1", "--binary"]):  # the last for sources with CRLF
        try:
            box.run([*patch, *options, "--dry-run"], journal, cwd=box["src"])
        except CommandError as error:
            failures.append(error)
        else:
            box.run([*patch, *options], journal, cwd=box["src"])
            return
    raise next((e for e in failures if "can't find file" not in e.output), failures[0])
