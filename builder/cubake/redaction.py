"""Keeps secrets out of everything that cubake writes.

A secret is the login or a query value of an address, or the value of a variable whose name says
that it is one. This module imports only the standard library, since conda-build's Python runs it.
"""

import re
from collections.abc import Mapping
from typing import Any

MASK = "****"

_SECRET_WORD = (
    r"(?:token|passw(?:or)?d|passphrase|secret|credentials?|authorization"
    r"|(?:api|access|private|secret|license|signing)[_-]?key|[_-](?:pat|pass)|(?<!cache)[_-]key)"
)
# `SINGLE_PASS=ON` and `EOS_TOKEN=2` are settings, which a rebuild needs.
_SWITCH = r"(?:on|off|true|false|yes|no|\d{1,3})"
_NO_DIGEST = r"(?!sha\d+:)"
_LOGIN = re.compile(
    # What follows the colon is no port, so it is a password, even with a slash or a space in it.
    r"(?:(?<=https://)|(?<=http://)|(?<=ftp://)|(?<=socks5://)|(?<=socks5h://))"
    r"""[^/\s:\[@]*:(?!\d+(?:[/?#\s"',:)]|$)|\s)(?:(?!://).){1,200}?(?:@[^/\s]*)?"""
    r"(?=@)"
    # Any other after a scheme. git's own account over SSH is no secret, and a clone needs it.
    rf"|(?<=://)(?!(?<=ssh://)git@)[^/\s]+(?=@{_NO_DIGEST})"
    # With no scheme, as proxies are often written: anything before `host:port`, or a plain login.
    r"|(?<![\w/:.@%+\\-])(?!mailto:|pkg:)"
    rf"(?:[\w.%+\\@-]{{1,100}}:(?!//|:)\S{{1,200}}(?=@{_NO_DIGEST}[\w.-]+:\d+\b)"
    rf"|[\w.%+\\-]{{1,100}}:(?!:)[^\s/]{{1,200}}(?<!@)(?=@{_NO_DIGEST}[a-z\d\[]))"
)
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w.=-]{8,}(?=/)")
_ASSIGNMENT = re.compile(
    rf"((?:{_SECRET_WORD}|signature)=(?!=|{_SWITCH}(?![^\s\"'])))"
    r"""(?:"[^"\n]+"|'[^'\n]+'|(?![${])[^&\s"']+)""",
    re.I,
)
# Libraries also quote an address without its scheme and host, as `/path?name=value`.
_QUERY = re.compile(
    r"""(?<![^\s"'<>])(?!pkg:)([^\s"'<>?/.]*+[/.][^\s"'<>?]*+\?)([^\s"'<>#]*[^\s"'<>#.,:;)])"""
)


def redact(text: str) -> str:
    """Return `text` with a mask in place of each secret that it holds."""
    if "@" in text:
        text = _LOGIN.sub(MASK, text)
    if "?" in text:
        text = _QUERY.sub(_mask_query, text)
    if "=" in text:
        text = _ASSIGNMENT.sub(rf"\1{MASK}", text)
    return _CONDA_TOKEN.sub(MASK, text)


def strip_credentials(text: str) -> str:
    """Return `text` for storing in an artifact: as `redact`, but a login is left out entirely."""
    return redact(text).replace(f"{MASK}@", "")


def is_secret_name(name: str) -> bool:
    """Tell whether a variable's name, such as `HF_TOKEN`, says that its value is a secret."""
    return bool(re.search(rf"{_SECRET_WORD}$", name, re.I))


def is_secret(name: str, value: str) -> bool:
    """Tell whether a variable's whole value is a secret, and not a switch or a small number."""
    return is_secret_name(name) and not re.fullmatch(f"{_SWITCH}?", value, re.I)


def has_login(text: str) -> bool:
    """Tell whether `text` holds an address with a user's name or password."""
    return bool(_LOGIN.search(text))


def secret_values(variables: Mapping[str, str]) -> set[str]:
    """Return the secrets in `variables`, so that they can be masked where they stand alone."""
    found = set()
    for name, value in variables.items():
        if is_secret_name(name):
            found.add(value)
        for login in _LOGIN.findall(value):
            found.add(login.partition(":")[2] or login)
    # A shorter one, such as the `ON` of `USE_TOKEN=ON`, would mask ordinary words.
    return {value for value in found if len(value) >= 6}


def redact_data(data: Any) -> Any:
    """Return JSON-like data with `redact` applied to each of its strings."""
    if isinstance(data, str):
        return redact(data)
    if isinstance(data, Mapping):
        return {key: redact_data(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [redact_data(item) for item in data]
    return data


def _mask_query(found: re.Match[str]) -> str:
    address, query = found.groups()
    if "://" not in address and not re.match(r"[\w.%-]+=", query):
        return found[0]  # a glob or a regular expression
    masked = []
    for parameter in query.split("&"):
        name, equals, value = parameter.partition("=")
        if value.strip("="):
            masked.append(f"{name}={MASK}")
        else:  # with no value, the name itself may be the token
            masked.append(MASK if name else equals)
    return address + "&".join(masked)
