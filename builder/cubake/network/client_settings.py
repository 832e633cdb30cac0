"""Holds what `pip_config` and `conda_config` share for reading the user's settings.

The settings may hold credentials, so they go only to download clients, and only by environment
variable.
"""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from cubake import host
from cubake.errors import InputError, Location

_File = TypeVar("_File", bound=BaseModel)


def user_folder() -> Path:
    return Path(host.variable("XDG_CONFIG_HOME") or Path.home() / ".config")


def is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def validate(model: type[_File], data: object, path: Path) -> _File:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # pydantic's own text quotes the value, which may be a password.
        where = Location(path, key=str(error.errors()[0]["loc"][0]))
        raise InputError("has a value of the wrong kind", "fix it", where) from None


def default_ca_bundle() -> str | None:
    names = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE")
    return next(filter(None, map(host.variable, names)), None)


def ca_variables(bundle: str) -> dict[str, str]:
    name = "SSL_CERT_DIR" if Path(bundle).is_dir() else "SSL_CERT_FILE"
    return {name: bundle, "REQUESTS_CA_BUNDLE": bundle}


def existing_path(text: str, setting: str) -> str:
    """Require that a setting's path exists. Return it absolute, since clients run elsewhere."""
    path = os.path.abspath(os.path.expanduser(text))
    if not os.path.exists(path):
        raise InputError(f"{setting} names {text}, which does not exist", "fix that setting")
    return path


def with_scheme(proxy: str) -> str:
    """Make `proxy` a full URL, since only a URL has its password hidden in messages."""
    return proxy if "://" in proxy else f"http://{proxy}"
