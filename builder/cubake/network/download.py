"""Downloads files into the cache, where each is stored under its sha256."""

import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version

from cubake import files, process
from cubake.cache.cache import Cache
from cubake.errors import CubakeError
from cubake.log import JobLog
from cubake.network import pip_config
from cubake.redaction import redact

if TYPE_CHECKING:
    import requests

_ATTEMPTS = 4
_TIMEOUT = 60


def download(
    urls: Callable[[], Iterable[str]],
    sha256: str,
    what: str,
    cache: Cache,
    log: JobLog,
    *,
    again: bool = False,
) -> Path:
    """The file with this hash: from the cache, or from the first of `urls` that gives it."""
    target = cache.subfolder("downloads") / sha256
    with cache.exclusive(target.name):
        if not again and target.exists() and files.sha256(target) == sha256:
            return target
        if cache.offline:
            raise CubakeError(f"{what} is not in the cache", "run `cubake fetch` first")
        partial = target.with_suffix(".partial")
        failures = []
        for url in urls():
            try:
                found = _fetch(url, partial, sha256, log)
            except OSError as error:
                if error.errno and not url.startswith("file:"):
                    raise  # the disk, not the server
                failures.append(f"{url}: {error}")
                continue
            if found == sha256:
                return partial.replace(target)
            partial.unlink()
            failures.append(f"{url} has sha256 {found}, but the recipe says {sha256}")
    raise CubakeError(
        redact(f"{what} could not be fetched:\n" + "\n".join(failures)),
        "check the address; change source.sha256 only if you trust the file that it now gives",
    )


def sdist_urls(release: str) -> list[str]:
    """Where the configured indexes keep the sdist of `name==version`."""
    import pypi_simple

    name, _, version = release.partition("==")
    failures = []
    for index in pip_config.package_indexes():
        if index and not index.startswith(("http:", "https:")):
            continue
        client = pypi_simple.PyPISimple(
            index or pypi_simple.PYPI_SIMPLE_ENDPOINT, session=http_session()
        )
        try:
            packages = client.get_project_page(name, timeout=_TIMEOUT).packages
        except (OSError, ValueError, pypi_simple.NoSuchProjectError) as error:
            failures.append(redact(str(error)))
            continue
        if urls := [
            p.url for p in packages if p.package_type == "sdist" and _same(p.version, version)
        ]:
            return [_with_login(url, index or "") for url in urls]
    raise CubakeError(
        "\n".join([f"no index has an sdist of {release}", *failures]),
        "check source.pypi, and that the index can be reached",
    )


def _same(version: str | None, wanted: str) -> bool:
    try:
        return Version(version or "") == Version(wanted)
    except InvalidVersion:
        return False


def _with_login(url: str, index: str) -> str:
    """Add a private index's credentials to its file's URL. No other host may see them."""
    parts, login = urlsplit(url), urlsplit(index)
    same = (parts.scheme, parts.netloc) == (login.scheme, login.netloc.rpartition("@")[2])
    return parts._replace(netloc=login.netloc).geturl() if same else url


def http_session(*, anonymous: bool = False) -> "requests.Session":
    """Return a session. An `anonymous` one sends no login from .netrc, and no certificate."""
    import requests

    class Session(requests.Session):
        """Uses uv's proxies and certificates, which requests' own variables would override."""

        def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
            url, proxies = request.url or "", pip_config.proxies()
            parts = urlsplit(url)
            trusted = {parts.hostname, parts.netloc.rpartition("@")[2], "*"}
            if requests.utils.should_bypass_proxies(url, proxies.pop("no", None)):
                proxies = {}
            options["proxies"] = proxies
            if anonymous:
                request.headers.pop("Authorization", None)
            else:
                options["cert"] = pip_config.uv_environment().get("SSL_CLIENT_CERT")
            options["verify"] = trusted.isdisjoint(pip_config.insecure_hosts()) and (
                pip_config.certificates() or True
            )
            return super().send(request, **options)

    warnings.filterwarnings("ignore", "Unverified HTTPS request")  # the user asked for it
    return Session()


def _fetch(url: str, partial: Path, sha256: str, log: JobLog) -> str:
    """Get `url` into `partial`, going on from what is there, and return its hash."""
    import requests

    log.write(f"downloading {url}")
    if url.startswith("file:"):
        files.copy(Path(unquote(urlsplit(url).path)), partial)
        return files.sha256(partial)
    for attempt in range(1, _ATTEMPTS + 1):
        resumed = partial.exists()
        try:
            _stream(url, partial, log)
        except requests.RequestException as error:
            status = 0 if error.response is None else error.response.status_code
            if attempt == _ATTEMPTS or (400 <= status < 500 and status not in (408, 429)):
                raise
            log.write(f"retrying after: {error}")
            time.sleep(0.25 * 2**attempt)
            continue
        found = files.sha256(partial)
        if found == sha256 or not resumed or attempt == _ATTEMPTS:
            break
        partial.unlink()  # its start may have come from another mirror
    return found


def _stream(url: str, partial: Path, log: JobLog) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with (
        http_session() as session,
        session.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as reply,
    ):
        if reply.status_code == 416 and have:
            return
        reply.raise_for_status()
        have = have if reply.status_code == 206 else 0
        total = have + int(reply.headers.get("Content-Length", 0))
        reply.headers.pop("Content-Encoding", None)  # some servers call a .tar.gz gzip-encoded
        reply.raw.headers.pop("Content-Encoding", None)
        with partial.open("ab" if have else "wb") as stream:
            for chunk in reply.iter_content(1 << 16):
                process.check_cancelled()
                have += stream.write(chunk)
                log.detail(f"downloading {have / 1e6:.0f} of {max(have, total) / 1e6:.0f} MB")
