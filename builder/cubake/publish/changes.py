"""What every kind of destination offers: a list of changes, and making them."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from cubake.dist.read import DistContents, DistFile
from cubake.errors import CubakeError
from cubake.records.manifest import Record


class Change(Record):
    action: Literal["upload", "keep", "create", "update"]
    """A built file is uploaded, or kept as it is. What lists it is created or updated."""
    path: str
    size: int | None = None
    sha256: str | None = None


class Publisher(Protocol):
    @property
    def kinds(self) -> Sequence[str]:
        """The kinds of artifact that it takes."""

    def plan(self, built: DistContents) -> list[Change]:
        """Writes nothing, and raises for all that the destination would refuse."""

    def apply(self, built: DistContents, changes: Sequence[Change]) -> None:
        """Makes the changes that `plan` gave, though others may be publishing too."""


def file_change(file: DistFile, path: str, *, present: bool) -> Change:
    size, sha256 = file.file.stat().st_size, file.artifact.sha256
    return Change(action="keep" if present else "upload", path=path, size=size, sha256=sha256)


def uploads(changes: Sequence[Change]) -> set[str]:
    return {change.path for change in changes if change.action == "upload"}


def by_name(files: Sequence[DistFile], name: Callable[[DistFile], str]) -> dict[str, DistFile]:
    named: dict[str, DistFile] = {}
    for file in files:
        other = named.setdefault(name(file), file)
        if other.artifact.sha256 != file.artifact.sha256:
            raise CubakeError(
                f"{other.file} and {file.file} would both be published as {name(file)}",
                "choose one with --include, or give each its own destination",
            )
    return named


def taken(names: Sequence[str]) -> CubakeError:
    return CubakeError(
        "already published with other bytes:" + "".join(f"\n  {name}" for name in names),
        "a published file is never replaced; raise package.version or package.build-number",
    )
