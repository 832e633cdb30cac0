import http.server

import pytest

from cubake.cache.cache import open_cache
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter
from cubake.network import anonymous
from cubake.sources.downloads import Downloader
from cubake.sources.tree import TreeStore
from cubake.spec.downloads import Download, is_listed
from helpers import serving, write
from servers import repository


@pytest.fixture
def downloader(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBAKE_CACHE", str(tmp_path / "cache"))
    trees = TreeStore(open_cache())
    return lambda *allowed: Downloader(allowed, tmp_path, trees, JobLog("", Reporter()))


class Recording(http.server.BaseHTTPRequestHandler):
    seen = []

    def do_GET(self):
        self.seen.append((self.path, self.headers.get("Authorization")))
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/private")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server that has a login in .netrc, and that passes for public except at /private."""

    def require_public(address):
        if address.endswith("/private"):
            raise anonymous.NotPublic("it is private")

    write(tmp_path, {"netrc": "machine 127.0.0.1 login user password secret"})
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(anonymous, "require_public", require_public)
    monkeypatch.setattr(Recording, "seen", [])
    with serving(Recording) as address:
        yield address


def test_credentials_go_only_to_an_allowed_address(downloader, server):
    downloader().pin(f"{server}/one", "")
    downloader(f"{server}/*").pin(f"{server}/two", "")
    assert [(path, bool(login)) for path, login in Recording.seen] == [
        ("/one", False),
        ("/two", True),
    ]


def test_a_redirect_to_a_private_address_is_not_followed(downloader, server):
    with pytest.raises(anonymous.NotPublic):
        downloader().pin(f"{server}/moved", "")
    assert Recording.seen == [("/moved", None)]


@pytest.mark.parametrize("address", ["http://127.0.0.1/a", "file:///a", "../a", "git@host:a"])
def test_what_is_not_public(address):
    with pytest.raises(anonymous.NotPublic):
        anonymous.require_public(address)


@pytest.mark.parametrize("tail", ["://user:secret@127.0.0.1/a", "://127.0.0.1/a?token=secret"])
def test_an_address_with_a_secret_is_never_pinned(downloader, tail):
    with pytest.raises(CubakeError, match="login or a token"):
        downloader("*").pin(f"http{tail}", "")


def test_a_local_repository_gives_only_a_commit_that_is_named_in_full(downloader, tmp_path):
    commit = repository(tmp_path / "dep", {"a": ""}, "v1")
    assert downloader().pin("./dep", commit).commit == commit
    for ref in ("v1", "HEAD", commit[:12]):
        with pytest.raises(anonymous.NotPublic):
            downloader().pin("./dep", ref)
    assert downloader("./dep").pin("./dep", commit[:12]).commit == commit


def test_a_file_that_has_changed_since_it_was_locked_is_refused(downloader, tmp_path):
    pin = Download(address=f"file://{write(tmp_path, {'a': 'new'})}/a", sha256="0" * 64)
    with pytest.raises(CubakeError, match="was locked with 000"):
        downloader("*").fetch(pin)


def test_a_glob_does_not_reach_out_of_its_folder():
    assert is_listed("file:///deps/a", ["/deps/*"])
    for address in ("file:///deps/../secret", "file:///deps/%2e%2e/secret"):
        assert not is_listed(address, ["file:///deps/*"])
