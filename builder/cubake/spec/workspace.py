"""`cubake.toml`, or `[tool.cubake]`: the optional settings that all recipes share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cubake.errors import InputError, suggest
from cubake.journal import redact
from cubake.spec.catalog import Catalog, load_catalog
from cubake.spec.document import Document, read_text, read_toml
from cubake.spec.model import Mistake, Model, Text, by_line, matching, validate
from cubake.spec.placeholders import fill

WORKSPACE_FILE = "cubake.toml"

_INDEX_PLACEHOLDERS = [
    "toolchain",
    *(f"toolchain.{p}" for p in ("tag", "version", "major", "nodot")),
]


class WorkspaceFile(Model):
    index: dict[str, Annotated[Text, matching(r"\S.*", "an address", '"https://…"')]] = {}
    """By framework, the package index that its builds come from. It can hold `{toolchain.tag}`."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    settings: WorkspaceFile
    catalog: Catalog


def load_workspace(start: Path) -> Workspace:
    """The nearest workspace at or above `start`; without a file, `start` itself is one."""
    for root in (start, *start.parents):
        if found := _read(root):
            document, within = found
            catalog = load_catalog(root / "toolchains")
            return Workspace(root, _settings(document, within, catalog), catalog)
        if (root / ".git").exists():
            return Workspace(root, WorkspaceFile(), load_catalog(root / "toolchains"))
    return Workspace(start, WorkspaceFile(), load_catalog(start / "toolchains"))


def _read(root: Path) -> tuple[Document, tuple[str, ...]] | None:
    if (file := root / WORKSPACE_FILE).is_file():
        return read_toml(file), ()
    if (file := root / "pyproject.toml").is_file() and "tool.cubake" in read_text(file):
        document = read_toml(file)
        tool = document.data.get("tool")
        if isinstance(tool, dict) and isinstance(table := tool.get("cubake"), dict):
            return Document(file, {"schema": 1, **table}, document.text), ("tool", "cubake")
    return None


def _settings(document: Document, within: tuple[str, ...], catalog: Catalog) -> WorkspaceFile:
    settings = validate(WorkspaceFile, document.body(), document, within)
    frameworks = dict.fromkeys(framework.name for framework in catalog.frameworks.values())
    errors = []
    for name, url in settings.index.items():
        where = document.locate(*within, "index", name)
        if name not in frameworks:
            errors.append(InputError("is not a framework", suggest(name, frameworks), where))
        if within and redact(url) != url:
            hint = f"move it to {WORKSPACE_FILE}, or set UV_INDEX_{name.upper()}_PASSWORD"
            errors.append(InputError("holds a password, which every build could read", hint, where))
        try:
            fill(url, dict.fromkeys(_INDEX_PLACEHOLDERS, ""))
        except Mistake as mistake:
            errors.append(InputError(str(mistake), mistake.hint, where))
    if errors:
        raise by_line(errors)
    return settings
