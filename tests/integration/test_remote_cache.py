"""Two machines that share compiled objects, and nothing else that either has built."""

import base64
import http.server
import itertools
import socket
import threading
from types import SimpleNamespace

import pytest

from cubake import files
from cubake.compile.cache_proxy import cache_proxy
from cubake.compile.remote_cache import parse_remote
from cubake.errors import InputError
from helpers import build, locked_prefix, output, scripted, serving

PASSWORD = "open-sesame"
LOGIN = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
KEY = bytes(range(20))
GET = b"\0\x14" + KEY
PUT = b"\1\x14" + KEY + b"\1" + (1).to_bytes(8, "little") + b"x"

SCRIPT = """
g++ -fPIC -c a.cpp -o a.o
g++ -fPIC -c b.cpp -o b.o
g++ -shared a.o b.o -o scripted/libk.so
"""
# Into the log, which is then searched. Reversed, so that no redaction can hide a leak.
LOOK = """
{ env; cat /cubake/kit/wrapper.json; } |
  python -c 'import sys; print(sys.stdin.read()[::-1])'
"""


@pytest.fixture
def server():
    state = SimpleNamespace(entries={}, methods=[], writable=True, awake=threading.Event())
    state.awake.set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            state.methods.append(self.command)
            state.awake.wait()
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = 200, b""
            if self.headers["Authorization"] not in (f"Basic {LOGIN}", f"Bearer {PASSWORD}"):
                status = 401
            elif self.command == "PUT" and not state.writable:
                status = 403
            elif self.command == "PUT":
                state.entries[self.path] = sent
            elif self.path not in state.entries:
                status = 404
            elif self.command == "GET":
                body = state.entries[self.path]
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = answer

        def log_message(self, *_):
            pass

    with serving(Handler) as address:
        state.plain = f"{address}/team"
        state.url = state.plain.replace("//", f"//ci:{PASSWORD}@")
        yield state
        state.awake.set()


@pytest.fixture
def dead_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://ci:{PASSWORD}@127.0.0.1:{unheard.getsockname()[1]}/team"


@pytest.fixture
def machine(tmp_path, cache):
    """Builds on a new machine each time: one with the downloads, and nothing compiled."""
    numbers = itertools.count()

    def run(*arguments, b=2, env=None):
        home = cache / f"{tmp_path.name}-{next(numbers)}"
        own = home / "cache"
        own.mkdir(parents=True)
        (own / "CACHEDIR.TAG").touch()
        for area in cache.iterdir():
            if area.is_symlink():
                (own / area.name).symlink_to(area.resolve())
        sources = {"a.cpp": "int a() { return 1; }", "b.cpp": f"int b() {{ return {b}; }}"}
        folder = scripted(home / "project", SCRIPT + LOOK, '[matrix]\ntoolchain = "cpu"', sources)
        done = build(folder, *arguments, env={"CUBAKE_CACHE": str(own)} | (env or {}))
        written = b"".join(path.read_bytes() for path in files.walk(home) if path.is_file())
        written += (done.stdout + done.stderr).encode()
        assert b"SOURCE_DATE_EPOCH"[::-1] in written
        for secret in (PASSWORD.encode(), LOGIN.encode()):
            assert secret not in written
            assert secret[::-1] not in written
        return done

    return run


def hits(run):
    return run.job["compiles"]["hits"]


def test_a_server_gives_the_second_machine_the_same_bytes(machine, server):
    first = machine("--remote-cache", server.url)
    second = machine(env={"CUBAKE_REMOTE_CACHE": server.url})
    assert (hits(first), hits(second)) == (0, 2)
    assert first.artifact.read_bytes() == second.artifact.read_bytes()
    assert "remote cache" not in first.stderr + second.stderr

    server.methods.clear()
    assert hits(machine("--remote-cache", f"{server.url}|read-only", b=3)) == 1
    assert set(server.methods) == {"GET"}


def test_a_folder_is_shared_and_read_only_leaves_it_alone(machine, tmp_path):
    shared = tmp_path / "new folder"
    assert hits(machine("--remote-cache", shared.as_uri())) == 0
    before = {path: path.stat().st_mtime_ns for path in shared.rglob("*")}
    assert hits(machine("--remote-cache", f"{shared.as_uri()} read-only", b=3)) == 1
    assert {path: path.stat().st_mtime_ns for path in shared.rglob("*")} == before


def test_a_dead_server_costs_one_warning(machine, dead_url):
    assert machine("--remote-cache", dead_url).stderr.count("without the remote cache") == 1


@pytest.fixture
def ask(tmp_path_factory):
    """Sends a relay requests whose answers are one byte; gives those, and the warnings."""

    def run(text, *requests):
        remote, warnings = parse_remote(text), []
        path, log = tmp_path_factory.mktemp("s") / "s", SimpleNamespace(warn=warnings.append)
        with (
            cache_proxy(remote.place, path, log, read_only=remote.read_only),
            socket.socket(socket.AF_UNIX) as client,
        ):
            client.connect(str(path))
            client.recv(3, socket.MSG_WAITALL)
            answers = []
            for request in requests:
                client.sendall(request)
                answers += client.recv(1)
        return answers, warnings

    return run


def test_a_wrong_password_is_tried_once(ask, server):
    answers, (warning,) = ask(server.url.replace(PASSWORD, "mistyped"), GET, PUT, GET)
    assert (answers, server.methods) == ([1, 1, 1], ["GET"])
    assert "HTTP 401" in warning
    assert "mistyped" not in warning


@pytest.mark.parametrize("limit", ["data-timeout=100ms", "request-timeout=100ms"])
def test_a_slow_server_is_waited_for_once(ask, server, limit):
    server.awake.clear()
    answers, (warning,) = ask(f"{server.url} {limit}", GET, GET, PUT)
    assert answers == [1, 1, 1]
    assert len(server.methods) <= 1
    assert "too slow" in warning


def test_a_server_that_refuses_writes_is_still_read(ask, server):
    server.writable = False
    _, (warning,) = ask(server.url, PUT, PUT, GET)
    assert server.methods == ["PUT", "GET"]
    assert "only reading" in warning


def test_the_relay_itself_refuses_writes_removals_and_odd_keys(ask, server):
    assert ask(f"{server.url} read-only", PUT, b"\2\x14" + KEY, b"\0\2..") == ([1, 1], [])
    assert not server.methods


@pytest.mark.parametrize("layout", ["subdirs", "flat", "bazel"])
def test_entries_lie_where_ccache_itself_puts_them(server, tmp_path, layout):
    text = f"{server.plain} @layout={layout} @bearer-token={PASSWORD}"
    (tmp_path / "a.c").write_text("int a;")
    compiler = next(locked_prefix("cpu").glob("bin/*-linux-gnu-gcc"))
    command = [locked_prefix("tools") / "bin/ccache", compiler, "-c", "a.c"]
    env = {"CCACHE_DIR": str(tmp_path), "CCACHE_CONFIGPATH": "/dev/null"}
    remote = parse_remote(text).place
    with cache_proxy(remote, tmp_path / "s", None, read_only=False):
        output(*command, cwd=tmp_path, env=env | {"CCACHE_REMOTE_STORAGE": f"crsh:{tmp_path}/s"})
    relayed, server.entries = server.entries, {}
    direct = {"CCACHE_REMOTE_STORAGE": text, "CCACHE_RECACHE": "1"}
    output(*command, cwd=tmp_path, env=env | direct)
    assert relayed
    assert set(relayed) == set(server.entries)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "redis://ci:open-sesame@cache.invalid",
        "ci:open-sesame@cache.invalid/team",
        "file://cache.invalid/team",
        "http://",
        "http://ci:open-sesame/x@cache.invalid",
        "http://ci:open-sesame x@cache.invalid",
        "http://open-sesame@cache.invalid",
        "http://cache.invalid?token=open-sesame",
        "http://cache.invalid open-sesame",
        "http://cache.invalid read-only=yes",
        "http://ci:open-sesame@cache.invalid @bearer-token=open-sesame",
        "/team readonly",
        "/team @bearer-token=open-sesame",
    ],
)
def test_a_mistake_has_a_hint_and_repeats_no_secret(text):
    with pytest.raises(InputError, match=r"(?s)^--remote-cache: .*hint") as caught:
        parse_remote(text)
    assert PASSWORD not in str(caught.value)


def test_a_remote_shows_no_secret():
    assert PASSWORD not in repr(parse_remote(f"https://cache.invalid|bearer-token={PASSWORD}"))
