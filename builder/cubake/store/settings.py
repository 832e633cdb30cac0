"""The user's pip, uv and conda settings: mirrors, proxies and certificates.

They may hold credentials, so they go to download clients only, and by environment variable.
"""

import configparser
import os
import re
import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from cubake import host
from cubake.errors import InputError, Location
from cubake.spec.document import read_text

CHANNEL = "conda-forge"

_PIP_TO_UV = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


def uv_environment() -> dict[str, str]:
    """The environment for uv. pip's settings fill in where uv has none of its own."""
    env = host.environment()
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PYTHON", "UV_SYSTEM_PYTHON", "PYTHONPATH"):
        env.pop(name, None)
    pip = pip_settings()
    if _uv_indexes():
        pip = {key: value for key, value in pip.items() if not key.endswith("index-url")}
    for key, name in _PIP_TO_UV.items():
        if value := pip.get(key):
            joint = "," if key == "find-links" else " "
            env.setdefault(name, value if "cert" in key else joint.join(value.split()))
    if "extra-index-url" in pip:
        env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")  # as pip does; hashes still bind
    if "SSL_CERT_FILE" not in env and (bundle := certificates()):
        env["SSL_CERT_FILE"] = bundle
    return env


def package_indexes() -> list[str | None]:
    """The indexes to look for an sdist on, in order. None is the client's default."""
    pip = pip_settings()
    return _uv_indexes() or [pip.get("index-url"), *pip.get("extra-index-url", "").split()]


def channel_address() -> str:
    """conda-forge, or the user's mirror of it."""
    settings = _conda_settings()
    mirrors = (settings.get("mirrored_channels") or {}).get(CHANNEL) or []
    listed = [
        c for c in settings.get("channels") or () if str(c).rstrip("/").endswith(f"/{CHANNEL}")
    ]
    alias = (settings.get("custom_channels") or {}).get(CHANNEL) or settings.get("channel_alias")
    return str(
        next(iter([*mirrors, *listed]), f"{alias.rstrip('/')}/{CHANNEL}" if alias else CHANNEL)
    )


def network_variables() -> dict[str, str]:
    """Proxies and certificates for a conda client."""
    settings = _conda_settings()
    env = {
        k: v
        for k, v in host.environment().items()
        if re.fullmatch(r"(?i)\w+_proxy|SSL_CERT_\w+|\w+_CA_BUNDLE", k)
    }
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        if scheme in ("http", "https") and proxy:
            env[f"{scheme}_proxy"] = env[f"{scheme.upper()}_PROXY"] = proxy
    verify = str(settings.get("ssl_verify", True))
    if verify.lower() == "false":
        env["CONDA_SSL_VERIFY"] = "false"
    elif Path(verify).expanduser().is_file():
        env["SSL_CERT_FILE"] = env["REQUESTS_CA_BUNDLE"] = str(Path(verify).expanduser())
    return env


def certificates() -> str | None:
    names = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE")
    return pip_settings().get("cert") or next(filter(None, map(host.variable, names)), None)


@cache
def pip_settings() -> dict[str, str]:
    chosen = host.variable("PIP_CONFIG_FILE")
    paths = [
        *(folder / "pip" / "pip.conf" for folder in _system_folders()),
        Path("/etc/pip.conf"),
        Path.home() / ".pip" / "pip.conf",
        _user_folder() / "pip" / "pip.conf",
        Path(sys.prefix, "pip.conf"),
        *([Path(chosen)] if chosen else []),
    ]
    settings: dict[str, str] = {}
    for path in [] if chosen == os.devnull else filter(_readable, paths):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            raise InputError("is not a valid pip.conf", "mend it", Location(path)) from None
        for section in filter(parser.has_section, ("global", "install")):
            settings |= {key.replace("_", "-"): value for key, value in parser[section].items()}
    for key in _PIP_TO_UV:
        if value := host.variable("PIP_" + key.upper().replace("-", "_")):
            settings[key] = value
    return settings


@cache
def _conda_settings() -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    home = Path.home()
    paths = [
        *(Path("/etc/conda", name) for name in (".condarc", "condarc")),
        *(_user_folder() / "conda" / name for name in (".condarc", "condarc")),
        *(home / name for name in (".conda/.condarc", ".conda/condarc", ".condarc", ".mambarc")),
        *(Path(value) for name in ("CONDARC", "MAMBARC") if (value := host.variable(name))),
    ]
    settings: dict[str, Any] = {}
    for path in filter(_readable, paths):
        try:
            settings |= YAML(typ="safe").load(os.path.expandvars(read_text(path))) or {}
        except (YAMLError, TypeError, ValueError):
            raise InputError("is not a valid .condarc", "mend it", Location(path)) from None
    for key in ("channel_alias", "ssl_verify"):
        if value := host.variable(f"CONDA_{key.upper()}"):
            settings[key] = value
    return settings


def _uv_indexes() -> list[str | None]:
    """The indexes that uv's own settings name, with the default one last."""
    extra = f"{host.variable('UV_INDEX') or ''} {host.variable('UV_EXTRA_INDEX_URL') or ''}".split()
    extra = [url.partition("=")[2] if "=" in url.partition("://")[0] else url for url in extra]
    default = host.variable("UV_DEFAULT_INDEX") or host.variable("UV_INDEX_URL")
    chosen = host.variable("UV_CONFIG_FILE")
    usual = [
        folder / "uv" / "uv.toml" for folder in (_user_folder(), *_system_folders(), Path("/etc"))
    ]
    for path in filter(_readable, [Path(chosen)] if chosen else usual):
        try:
            data = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError:
            raise InputError("is not a valid uv.toml", "mend it", Location(path)) from None
        for table in (data.get("pip", {}), data):
            default = default or table.get("index-url")
            extra += table.get("extra-index-url", [])
        for index in data.get("index", []):
            if index.get("default"):
                default = default or index.get("url")
            elif not index.get("explicit"):
                extra.append(index.get("url"))
    return [*extra, default] if extra or default else []


def _user_folder() -> Path:
    return Path(host.variable("XDG_CONFIG_HOME") or Path.home() / ".config")


def _system_folders() -> list[Path]:
    return [Path(folder) for folder in (host.variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]


def _readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()
