"""Keeps the credentials in addresses out of everything that cubake writes."""

import re

_SECRETS = re.compile(
    r"(?<=://)[^/\s]+(?=@)"  # user:password@
    r"|(?<=/t/)[\w.=-]{8,}(?=/)"  # conda's token in the path
    r"|(?i:(?<=[?&_-]token=)|(?<=[?&]sig=)|(?<=signature=)|(?<=credential=))[^&\s]+"
)


def redact(text: str) -> str:
    """`text` without the credentials that its URLs may hold."""
    return _SECRETS.sub("****", text)


def strip_credentials(text: str) -> str:
    """Return `text` for storing in an artifact: as `redact`, but a login is left out entirely."""
    return redact(text).replace("://****@", "://")
