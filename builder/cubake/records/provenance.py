"""What an artifact records of its own build: enough to make it again on any machine."""

from typing import Annotated

from pydantic import Field

from cubake.records.manifest import Record
from cubake.spec.catalog import FrameworkFile, ToolchainFile
from cubake.spec.lock import EnvSpec, FileName
from cubake.spec.model import Sha256
from cubake.spec.recipe import Name, Settings

FILE = "cubake.json"


class LocalFolder(Record):
    """A folder that the artifact cannot name, but can recognise."""

    digest: str
    without: tuple[str, ...] = ()
    """The recipe's own files in it."""


class RecordedCommit(Record):
    """What git told a build that asked it. It is the same for every clone of the commit."""

    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
    tags: tuple[str, ...] | None
    """The tags that the version was counted from, or None if it does not come from git."""
    edits: tuple[str, ...]
    """The files that differed from the commit."""


class RecordedPins(Record):
    request: EnvSpec
    files: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*(/[\w-]+)?$")], dict[FileName, Sha256]]


class RecordedJob(Record):
    name: str | None
    version: str | None
    axes: dict[str, Name]
    toolchain: ToolchainFile
    framework: FrameworkFile | None
    framework_build: str | None
    archs: tuple[str, ...]
    abi: str
    date: str | None
    recipe: Settings
    """With its overrides applied, and without its checks."""
    source: LocalFolder | None
    git: RecordedCommit | None = None
    recipe_folder: LocalFolder | None
    patches: tuple[str, ...]
    """Their content, in base64."""
    toolkit: str | None
    installed_framework: str | None
    locks: dict[str, RecordedPins]
    needs: tuple["RecordedJob", ...]


class Provenance(Record):
    version: int = Field(alias="schema")
    cubake: str
    epoch: int = Field(ge=315532800, lt=4354819200)
    job: RecordedJob
