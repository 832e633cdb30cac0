"""Downloads an sdist whose hash is not known yet, so that a new recipe can pin it."""

from pathlib import Path
from urllib.parse import urlsplit

from cubake.errors import CubakeError
from cubake.network.download import http_session, sdist_urls
from cubake.redaction import redact

_TIMEOUT = 60


def download_sdist(release: str, folder: Path) -> Path:
    """Save the sdist of `name==version` from the configured indexes in `folder`, and return it."""
    try:
        url = sdist_urls(release)[0]
    except CubakeError as error:
        hint = "check the name and the version; a release that has only wheels cannot be built"
        raise CubakeError(error.message, hint) from None
    target = folder / f"sdist-{Path(urlsplit(url).path).name}"
    headers = {"Accept-Encoding": "identity"}
    try:
        with (
            http_session() as session,
            session.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as reply,
            target.open("wb") as stream,
        ):
            reply.raise_for_status()
            # Some servers call a .tar.gz gzip-encoded, and unpacking it would change its hash.
            reply.raw.headers.pop("Content-Encoding", None)
            stream.writelines(reply.iter_content(1 << 16))
    except OSError as error:
        raise CubakeError(redact(f"{release} could not be fetched: {error}"), "try again") from None
    return target
