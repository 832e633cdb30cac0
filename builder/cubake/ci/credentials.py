"""Keeps credentials out of a workflow's file and its matrix, which anyone may read."""

from collections.abc import Iterator

from cubake.errors import InputError, Location
from cubake.redaction import redact_data
from cubake.spec.workspace import WORKSPACE_FILE, Workspace


def refuse_credentials(workspace: Workspace) -> None:
    """Raise an error if a value of the `[ci]` table holds a login, a query value or a token."""
    for key in _keys_with_secrets("ci", workspace.settings.ci.model_dump(exclude_unset=True)):
        hint = "remove it, and keep the login in the runner's own settings, such as its .netrc"
        where = Location(workspace.file or workspace.root / WORKSPACE_FILE, key=key)
        raise InputError("holds a login or a token, which the workflow would show", hint, where)


def _keys_with_secrets(key: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _keys_with_secrets(f"{key}.{name}", item)
    elif isinstance(value, tuple):
        for item in value:
            yield from _keys_with_secrets(key, item)
    elif redact_data(value) != value:
        yield key
