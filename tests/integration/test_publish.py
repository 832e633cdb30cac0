"""`cubake publish`, against MinIO, pypiserver and a stand-in for gh."""

import contextlib
import hashlib
import http.server
import io
import json
import os
import secrets
import socket
import subprocess
import sys
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import pytest
import requests
from uv import find_uv_bin

from cubake import files, host
from cubake.cli.main import run
from cubake.commands.publish import download_published, is_destination, plan_publication
from cubake.dist.read import read_dist
from cubake.errors import CubakeError
from cubake.formats import conda_package
from cubake.log import JobLog, Reporter
from cubake.publish.folder import Folder
from cubake.publish.s3 import Bucket
from cubake.spec.names import SUBDIRS
from cubake.spec.workspace import load_workspace
from helpers import Run, output, serving, solved_prefix, write

KEY, SECRET = "made-up-key", "made-up-secret"
SUBDIR = SUBDIRS[host.machine()]
JOURNAL = JobLog("test", Reporter())
PUBLISH = [sys.executable, "-P", "-m", "cubake", "publish"]


def record(dist, id, kind, file, tag="cu128"):
    manifest = dist / "manifest.json"
    jobs = json.loads(manifest.read_text())["jobs"] if manifest.exists() else []
    artifact = {"kind": kind, "path": str(file.relative_to(dist)), "sha256": files.sha256(file)}
    job = {"id": id, "status": "built", "artifacts": [artifact], "toolchain_tag": tag}
    job["checked"] = kind != "sdist"
    manifest.write_text(json.dumps({"schema": 1, "jobs": [*jobs, job]}))
    return file


def wheel(dist, name, version="1.0", *requires, code="", platform="any", megabytes=0, id=None):
    file = Path(dist, "wheelhouse", f"{name}-{version}-py3-none-{platform}.whl")
    file.parent.mkdir(parents=True, exist_ok=True)
    headers = [f"Name: {name}", f"Version: {version}", "Requires-Python: >=3.10"]
    headers += [f"Requires-Dist: {text}" for text in requires]
    info = f"{name}-{version}.dist-info"
    members = {
        f"{name}.py": f"version = {version!r}\n{code}",
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-{platform}\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(file, "w") as archive:
        for member, text in members.items():
            archive.writestr(zipfile.ZipInfo(member), text)
        with archive.open(zipfile.ZipInfo(f"{name}.bin"), "w") as ballast:
            for _ in range(megabytes):
                ballast.write(os.urandom(2**20))
    return record(Path(dist), id, "wheel", file) if id else file


def sdist(dist, name):
    file = dist / f"wheelhouse/{name}-1.0.tar.gz"
    text = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n".encode()
    with tarfile.open(file, "w:gz") as archive:
        for member in ("PKG-INFO", "README"):
            info = tarfile.TarInfo(f"{name}-1.0/{member}")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text))
    return record(dist, f"{name}/sdist", "sdist", file, "")


def conda(dist, name, version="1.0", *depends, format="conda"):
    root = write(dist / f"root-{name}", {f"share/{name}.txt": version})
    about = conda_package.Description(
        name, version, SUBDIR, "cuda128_0", 0, depends, *[None] * 3, []
    )
    (folder := dist / "conda" / SUBDIR).mkdir(parents=True, exist_ok=True)
    file = conda_package.write(about, root, format, folder, host.DEFAULT_EPOCH)
    return record(dist, f"{name}/cuda12.8-x86_64", "conda", file)


def destination(**keys):
    lines = [f"{key.replace('_', '-')} = {json.dumps(value)}" for key, value in keys.items()]
    Path("cubake.toml").write_text("\n".join(["schema = 1", "[destination.out]", *lines, ""]))


def actions(done):
    return {change["path"]: change["action"] for change in done.json["changes"]}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(requests.ConnectionError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError


@contextlib.contextmanager
def running(command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.fixture(scope="module")
def micromamba():
    return solved_prefix("micromamba") / "bin/micromamba"


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    home, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    env = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    env |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(home)}
    program = solved_prefix("minio-server") / "bin/minio"
    with running([program, "server", "--address", address, home / "data"], env=env):
        wait_for(lambda: requests.get(f"http://{address}/minio/health/cluster").ok)
        yield f"http://{address}"
    files.remove(home)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No client here has the user's settings, so none knows a server but those of the test."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "TWINE_", "PIP_", "UV_", "GH_", "GITHUB_", "CONDA", "MAMBA")):
            monkeypatch.delenv(name)
    settings = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "UV_NO_CONFIG": "1",
        "UV_NO_CACHE": "1",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dist(tmp_path):
    return tmp_path / "dist"


@pytest.fixture
def publish(capsys):
    def publish(*arguments, expect=0):
        code = run(["publish", "--json", *map(str, arguments)])
        stdout, stderr = capsys.readouterr()
        assert code == expect, stderr
        assert SECRET not in stdout + stderr
        return Run(code, stdout, stderr, Path.cwd())

    return publish


class InFolder:
    def __init__(self, root):
        self.root, self.url, self.web = root, str(root), root.as_uri()
        self.storage = Folder(root)

    def names(self):
        found = (path for path in files.walk(self.root) if not path.name.startswith("."))
        return {str(path.relative_to(self.root)) for path in found}

    def unfinished(self, key):
        return list((self.root / key).parent.glob(".*.partial"))


class InBucket:
    def __init__(self, endpoint):
        self.client = boto3.Session().client("s3", endpoint_url=endpoint)
        self.name = name = f"test-{secrets.token_hex(4)}"
        self.client.create_bucket(Bucket=name)
        rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        rule["Resource"] = f"arn:aws:s3:::{name}/*"
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        self.client.put_bucket_policy(Bucket=name, Policy=policy)
        self.url, self.web = f"s3://{name}/a/b", f"{endpoint}/{name}/a/b"
        self.storage = Bucket(self.url, endpoint)

    def names(self):
        found = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return {each["Key"].removeprefix("a/b/") for each in found}

    def unfinished(self, key):
        reply = self.client.list_multipart_uploads(Bucket=self.name, Prefix=f"a/b/{key}")
        return reply.get("Uploads", [])


@pytest.fixture
def bucket(minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio)
    return InBucket(minio)


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    if request.param == "bucket":
        return request.getfixturevalue("bucket")
    return InFolder(tmp_path / "published")


def text(place, key):
    return place.storage.read(key).content.decode()


def new_python(folder):
    output(sys.executable, "-m", "venv", "--without-pip", folder)
    return Path(folder, "bin/python").absolute()


def pip_install(python, *arguments):
    return output(sys.executable, "-m", "pip", "--python", python, "install", *arguments)


def version_in(python, module):
    return output(python, "-c", f"import {module}; print({module}.version)").strip()


def test_a_dry_run_lists_exactly_what_changes_and_a_rerun_changes_nothing(place, dist, publish):
    wheel(dist, "ops", "1.0+cu128", id="ops/cuda12.8")
    sdist(dist, "ops")
    conda(dist, "la")
    record(dist, "image/cuda12.8", "image", write(dist, {"images/x": ""}) / "images/x")
    planned = actions(publish(place.url))
    assert not place.names()
    assert actions(publish(place.url, "--yes")) == planned
    assert place.names() == set(planned)
    assert {"conda/noarch/repodata.json", "whl/sdist/ops/index.html"} < set(planned)
    assert list(actions(publish(place.url, "--yes")).values()) == ["keep"] * 3
    page = text(place, "whl/cu128/ops/index.html")
    metadata = place.storage.sha256("wheelhouse/ops-1.0+cu128-py3-none-any.whl.metadata")
    assert f'data-core-metadata="sha256={metadata}"' in page
    assert 'data-requires-python="&gt;=3.10"' in page


def test_installers_take_the_wheel_for_the_installed_torch(place, dist, publish):
    wheel("first", "helper", "1.0+cu128", "torch>=2.9")
    publish(place.url, "--from", "first", "--yes")
    for minor in ("2.9", "2.10"):
        wheel(dist, "ops", f"1.0+cu128.torch{minor}", f"torch=={minor}.*", "helper")
        wheel("torches", "torch", f"{minor}.0")
    publish(place.url, "--yes")
    assert "ops" not in text(place, "whl/cu128/index.html")

    python, offer = new_python("for-pip"), ["--find-links", "torches/wheelhouse"]
    uv = [find_uv_bin(), "pip", "install", "--python"]
    output(*uv, python, "--no-index", *offer, "torch==2.9.0")
    said = pip_install(python, *offer, "--index-url", f"{place.web}/whl/cu128-torch2.9/", "ops")
    assert ".whl.metadata" in said
    assert version_in(python, "ops") == "1.0+cu128.torch2.9"
    assert version_in(python, "torch") == "2.9.0"

    python = new_python("for-uv")
    output(*uv, python, *offer, "--index-url", f"{place.web}/whl/cu128-torch2.10/", "ops")
    assert version_in(python, "ops") == "1.0+cu128.torch2.10"


def test_micromamba_installs_an_earlier_release(place, micromamba, tmp_path, publish):
    conda(tmp_path / "old", "base", "1.0", format="tar.bz2")
    conda(tmp_path / "new", "base", "2.0")
    conda(tmp_path / "new", "la", "1.0", "base <2")
    for source in ("old", "new"):
        publish(place.url, "--from", source, "--yes")
    only = ["--no-rc", "--override-channels", "--channel", f"{place.web}/conda"]
    env = {"HOME": str(tmp_path), "MAMBA_ROOT_PREFIX": str(tmp_path / "mamba")}
    output(micromamba, "create", "--yes", *only, "--prefix", tmp_path / "env", "la", env=env)
    assert (tmp_path / "env/share/base.txt").read_text() == "1.0"


def test_other_bytes_are_refused_before_anything_is_sent(place, dist, publish):
    wheel("first", "ops")
    publish(place.url, "--from", "first", "--yes")
    before = place.names()
    wheel(dist, "early")
    wheel(dist, "ops", code="# changed")
    assert "other bytes" in publish(place.url, "--yes", expect=1).stderr
    assert place.names() == before


def test_the_loser_of_a_race_for_a_name_is_refused(place, tmp_path, publish):
    for source in ("ours", "theirs"):
        theirs = wheel(source, "ops", megabytes=17)
    ours = plan_publication(place.url, load_workspace(tmp_path), Path("ours"), [], JOURNAL)
    publish(place.url, "--from", "theirs", "--yes")
    with pytest.raises(CubakeError, match="other bytes"):
        ours.apply()
    key = f"wheelhouse/{theirs.name}"
    assert hashlib.sha256(place.storage.read(key).content).hexdigest() == files.sha256(theirs)
    assert not place.unfinished(key)


def test_eight_publishers_at_once_are_all_listed(place, tmp_path):
    workspace, plans = load_workspace(tmp_path), []
    for number in range(8):
        source = tmp_path / f"dist{number}"
        wheel(source, "ops", f"1.{number}+cu128", id="ops/cuda12.8")
        wheel(source, "common", id="common/cuda12.8")
        conda(source, "la", f"1.{number}")
        plans.append(plan_publication(place.url, workspace, source, [], JOURNAL))
    # Threads, with a client each, collide more than processes that take a second to start.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda plan: plan.apply(), plans))
    pages = [key for key in place.names() if key.startswith("whl/cu128/ops/")]
    assert {text(place, page).count("<a ") for page in pages} == {8}
    assert len(json.loads(text(place, f"conda/{SUBDIR}/repodata.json"))["packages.conda"]) == 8
    assert len(json.loads(text(place, "manifest.json"))["jobs"]) == 17


@pytest.mark.matrix
def test_eight_processes_at_once_are_all_listed(place):
    for number in range(8):
        wheel(f"dist{number}", "ops", f"1.{number}")
    with ThreadPoolExecutor(8) as pool:
        command = [*PUBLISH, place.url, "--yes", "--from"]
        list(pool.map(lambda number: output(*command, f"dist{number}"), range(8)))
    assert text(place, "whl/cpu/ops/index.html").count("<a ") == 8


def test_a_killed_publisher_leaves_a_valid_index_and_a_rerun_finishes(place, dist, publish):
    wheel("first", "ops")
    publish(place.url, "--from", "first", "--yes")
    page = text(place, "whl/cpu/ops/index.html")
    key = f"wheelhouse/{wheel(dist, 'ops', '2.0', megabytes=100).name}"
    with running([*PUBLISH, place.url, "--yes"]):
        wait_for(lambda: place.unfinished(key))
    assert text(place, "whl/cpu/ops/index.html") == page
    publish(place.url, "--yes")
    assert text(place, "whl/cpu/ops/index.html").count("<a ") == 2
    assert not place.unfinished(key)
    files.remove(dist)


def test_a_publish_stopped_at_any_write_is_finished_by_a_rerun(dist, tmp_path, publish):
    wheel(dist, "ops", id="ops/cuda12.8")
    conda(dist, "la")
    changes = actions(publish("whole", "--yes"))
    whole, real = InFolder(tmp_path / "whole"), Folder._place
    for allowed in range(len(changes)):
        place, left = InFolder(tmp_path / f"stopped{allowed}"), iter(range(allowed))

        def failing(*arguments, left=left):
            if next(left, None) is None:
                raise CubakeError("stopped")
            return real(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Folder, "_place", failing)
            publish(place.url, "--yes", expect=1)
        assert place.names() == set(list(changes)[:allowed])
        publish(place.url, "--yes")
        assert all(place.storage.read(key) == whole.storage.read(key) for key in changes)


@pytest.mark.matrix
def test_a_gigabyte_is_sent_in_little_memory(place, dist):
    file = wheel(dist, "ops", megabytes=1024)
    # From a small parent, since a child's peak starts at its parent's size.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.monotonic()
    peak = int(output(sys.executable, "-c", measure, *PUBLISH, place.url, "--yes")) * 1024
    print(f"{peak / 1e6:.0f} MB, {time.monotonic() - started:.0f} s")
    assert peak < 300e6
    file.unlink()
    download_published(place.url, load_workspace(dist), lambda _: True, dist, JOURNAL)
    for folder in ("dist", "published"):
        files.remove(Path(folder))


@pytest.mark.parametrize("layout", ["index", "flat"])
def test_the_latest_files_of_a_job_come_back(place, layout, tmp_path, publish):
    destination(url=place.url, layout=layout)
    for version in ("1.0", "2.0"):
        source = tmp_path / version
        made = [wheel(source, "ops", version, id="ops/cuda12.8"), conda(source, "la", version)]
        other = wheel(source, "other", version, id="other/cuda12.8")
        publish("out", "--from", source, "--yes")
    publish(place.url, "--from", "1.0", "--yes")
    assert (other.name in place.names()) == (layout == "flat")
    workspace, back = load_workspace(tmp_path), tmp_path / "back"
    download_published("out", workspace, lambda job: "other" not in job.id, back, JOURNAL)
    found = read_dist(back).files
    assert [file.file for file in found] == [back / file.relative_to(source) for file in made]
    for file in found:
        file.verify()
    assert is_destination("out", workspace) and is_destination(place.url, workspace)
    assert not is_destination("back", workspace)


def test_an_untested_file_is_held_back(dist, tmp_path, monkeypatch, publish):
    destination(url="published", require_tests=["cpu"])
    good, untested = wheel(dist, "good", id="good/cpu"), wheel(dist, "new", id="new/cpu")
    sdist(dist, "new")
    verdict = {"job": "good/cpu", "path": "", "sha256": files.sha256(good), "status": "passed"}
    write(dist, {"tests/cpu.json": json.dumps({"target": "cpu", "artifacts": [verdict]})})
    monkeypatch.chdir(dist)
    assert len(publish("out", "--from", ".").json["held_back"]) == 2
    assert not publish("out", "--from", ".", "--include", "*.tar.gz").json["changes"]
    done = publish("out", "--from", ".", "--yes", expect=1)
    assert f"{untested.name}: not tested on cpu" in done.stderr
    published = read_dist(tmp_path / "published")
    assert [file.file.name for file in published.files] == [good.name]
    assert [result.target for result in published.tests] == ["cpu"]


def amend(dist, **fields):
    manifest = json.loads((dist / "manifest.json").read_text())
    manifest["jobs"][-1] |= fields
    (dist / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("fields", "said", "flag"),
    [
        ({"status": "failed", "artifacts": []}, "new/cpu failed", "--allow-failed"),
        ({"status": "skipped", "artifacts": []}, "new/cpu was skipped", "--allow-failed"),
        ({"checked": False}, "built with --no-check", "--allow-unchecked"),
        ({"checked": False, "unchecked": "not checked: no qemu"}, "no qemu", "--allow-unchecked"),
        ({"uncommitted": ["k.cu"]}, "uncommitted edits to k.cu", "--allow-uncommitted"),
    ],
)
def test_a_faulty_release_needs_its_flag(dist, tmp_path, publish, fields, said, flag):
    wheel(dist, "good", id="good/cpu")
    wheel(dist, "new", id="new/cpu")
    amend(dist, **fields)
    others = {"--allow-failed", "--allow-unchecked", "--allow-uncommitted"} - {flag}
    for source in ("dist", "dist/wheelhouse"):
        stderr = publish("site", "--yes", "--from", source, *others, expect=1).stderr
        assert said in stderr and flag in stderr
    assert not (tmp_path / "site").exists()
    publish("site", "--yes", flag)
    assert len(list(tmp_path.glob("site/wheelhouse/*.whl"))) == 1 + ("status" not in fields)


def test_a_destination_can_take_unchecked_files(dist, publish):
    destination(url="site", allow_unchecked=True)
    file = wheel(dist, "ops", id="ops/cpu")
    amend(dist, checked=False)
    assert actions(publish("out"))[f"wheelhouse/{file.name}"] == "upload"


def test_a_stray_wheel_is_not_taken_for_a_builds(dist, publish):
    stray = wheel(dist, "stray")
    stray.rename(dist / stray.name)
    assert "holds no built file" in publish("site", expect=2).stderr
    assert f"wheelhouse/{stray.name}" in actions(publish("site", "--from", "dist"))
    wheel(dist, "ops", id="ops/cpu")
    amend(dist, status="failed", artifacts=[])
    for source in (".", "dist", "dist/wheelhouse"):
        said = publish("site", "--from", source, "--allow-failed", expect=2).stderr
        assert "since ops/cpu failed" in said


@pytest.mark.parametrize("key", ["whl/cu128/ops/index.html", "conda/noarch/repodata.json"])
def test_an_entry_that_someone_else_adds_later_is_not_lost(place, tmp_path, publish, key):
    for version in ("1.0", "2.0"):
        wheel(tmp_path / version, "ops", version, id="ops/cuda12.8")
        conda(tmp_path / version, "la", version)
    publish(place.url, "--from", "1.0", "--yes")
    planned = plan_publication(place.url, load_workspace(tmp_path), Path("2.0"), [], JOURNAL)
    old = place.storage.read(key)
    theirs = old.content.replace(b'"packages": {}', b'"packages": {"theirs-1-0.tar.bz2": {}}')
    theirs = theirs.replace(b"</body>", b'<a href="theirs.whl">theirs.whl</a>\n</body>')
    assert place.storage.write(key, theirs, old.version)
    assert "would lose" in publish(place.url, "--from", "2.0", "--yes", expect=2).stderr
    with pytest.raises(CubakeError, match="would lose its entries"):
        planned.apply()
    assert place.storage.read(key).content == theirs


def test_an_index_that_clients_would_read_instead_is_refused(dist, tmp_path, publish):
    conda(dist, "la")
    write(tmp_path, {f"site/conda/{SUBDIR}/repodata.json.zst": "theirs"})
    assert "would hide" in publish("site", "--yes", expect=2).stderr


def test_a_huge_published_manifest_is_refused(place, dist, monkeypatch, publish):
    wheel("first", "ops")
    publish(place.url, "--from", "first", "--yes")
    monkeypatch.setattr("cubake.records.manifest.MAX_RECORD_BYTES", 100)
    assert "too large" in publish(place.url, "--from", "first", expect=2).stderr


def test_mistakes_are_explained(dist, tmp_path, publish):
    file = wheel(dist, "ops", id="ops/cuda12.8")
    write(tmp_path, {"theirs/whl/cu128/index.html": "", "bad/x-1-py3-none-any.whl": "no zip"})
    destination(url="published")
    for arguments, said in [
        (["outt"], "did you mean 'out'"),
        (["dist"], "was not written by `cubake publish`"),
        (["theirs"], "cubake did not write"),
        (["./cubake.toml"], "is not a folder"),
        (["ftp://127.0.0.1/x"], "neither a folder nor"),
        (["s3://"], "names no bucket"),
        (["out", "--include", "*.conda"], "takes *.conda"),
        (["out", "--from", "bad"], "is not a valid package"),
    ]:
        assert said in publish(*arguments, "--yes", expect=2).stderr
    file.write_text("damaged")
    assert "recorded hash" in publish("out", "--yes", expect=1).stderr
    assert not (tmp_path / "published").exists()


def test_s3_failures_are_explained(bucket, dist, monkeypatch, publish):
    wheel(dist, "ops")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    assert "no such bucket" in publish("s3://missing/x", expect=1).stderr
    assert "Invalid bucket name" in publish("s3://not a name/x", expect=1).stderr
    destination(url=bucket.url, endpoint=f"http://127.0.0.1:{free_port()}")
    assert "Could not connect" in publish("out", expect=1).stderr
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-wrong")
    assert "credentials were refused" in publish(bucket.url, expect=1).stderr
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "no credentials" in publish(bucket.url, expect=1).stderr
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "cubake[s3]" in publish(bucket.url, expect=2).stderr


def replying(replies):
    """A server that gives each status and body in turn, and logs nothing."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = replies.pop(0)
            self.send_response(status)
            if isinstance(body, dict):
                body = json.dumps(body)
                self.send_header("Content-Type", self.headers["Accept"].split(",")[0])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        do_PUT = do_POST = do_GET

        def log_message(self, *_):
            pass

    return serving(Handler)


def s3_error(status, code):
    return status, f"<Error><Code>{code}</Code></Error>"


def test_s3_retries_a_busy_server_and_yields_to_a_conflict():
    replies = [s3_error(503, "SlowDown"), s3_error(409, "ConditionalRequestConflict")]
    with replying(replies) as endpoint:
        assert not Bucket("s3://bucket", endpoint).write("key", b"x", None)
    assert not replies


def test_a_key_that_s3_hides_is_not_taken_for_missing():
    """Without the right to list, Amazon answers 403 for a key that does not exist."""
    with (
        replying([s3_error(403, "AccessDenied")]) as endpoint,
        pytest.raises(CubakeError, match="s3:ListBucket"),
    ):
        Bucket("s3://bucket", endpoint).read("manifest.json")


@pytest.fixture
def index(tmp_path, monkeypatch):
    write(tmp_path, {"passwords": f"user:{SECRET}\n", "packages/.keep": ""})
    port = str(free_port())
    options = ["-i", "127.0.0.1", "-p", port, "-P", "passwords", "--disable-fallback", "packages"]
    monkeypatch.setenv("TWINE_USERNAME", "user")
    monkeypatch.setenv("TWINE_PASSWORD", SECRET)
    with running([sys.executable, "-m", "pypiserver", "run", *options]):
        wait_for(lambda: requests.get(f"http://127.0.0.1:{port}/health").ok)
        yield f"http://127.0.0.1:{port}"


def test_a_package_index_gets_each_file_once(index, dist, monkeypatch, publish):
    destination(url=index, kind="pypi")
    names = {wheel(dist, "ops", id="ops/cpu").name, sdist(dist, "ops").name}
    conda(dist, "la")
    monkeypatch.setenv("TWINE_PASSWORD", f"{SECRET}-wrong")
    assert "403" in publish("out", "--yes", expect=1).stderr
    destination(url=index.replace("//", f"//user:{SECRET}@"), kind="pypi")
    assert actions(publish("out", "--yes")) == dict.fromkeys(names, "upload")
    assert actions(publish("out", "--yes")) == dict.fromkeys(names, "keep")
    python = new_python("env")
    output(find_uv_bin(), "pip", "install", "-p", python, "--index-url", f"{index}/simple", "ops")
    assert version_in(python, "ops") == "1.0"
    wheel("changed", "ops", code="# changed")
    assert "other bytes" in publish("out", "--from", "changed", "--yes", expect=1).stderr


def test_the_reason_in_the_body_of_a_refusal_is_shown(dist, monkeypatch, publish):
    wheel(dist, "ops")
    monkeypatch.setenv("TWINE_USERNAME", "user")
    monkeypatch.setenv("TWINE_PASSWORD", SECRET)
    page = "<html>\n<body>\n<h1>400 Bad Request</h1>\n&#x27;ops&#x27; is closed\n</body>\n</html>"
    with replying([(404, ""), (400, page), (404, "")]) as address:
        destination(url=address, kind="pypi")
        said = publish("out", "--yes", expect=1).stderr
    assert "'ops' is closed" in said
    assert "</" not in said and "--verbose" not in said
    monkeypatch.setenv("TWINE_USERNAME", SECRET)
    monkeypatch.delenv("TWINE_PASSWORD")
    with replying([(404, ""), (404, "")]) as address:
        destination(url=address, kind="pypi")
        assert "Credential not found" in publish("out", "--yes", expect=1).stderr


@pytest.mark.parametrize(
    ("version", "days", "warned"), [("1.0.0", 15, True), ("1.0", 13, False), ("0.9", 15, False)]
)
def test_a_release_too_old_to_add_to_is_warned_of(dist, publish, version, days, warned):
    wheel(dist, "my_ops")
    uploaded = (datetime.now(UTC) - timedelta(days=days)).isoformat()
    name = f"my_ops-{version}.tar.gz"
    theirs = {"filename": name, "url": name, "hashes": {}, "upload-time": uploaded}
    page = {"meta": {"api-version": "1.1"}, "name": "my-ops", "files": [theirs]}
    with replying([(200, page)]) as address:
        destination(url=address, kind="pypi")
        assert ("my-ops 1.0 was first uploaded over 14 days" in publish("out").stderr) == warned


def test_all_that_an_index_would_refuse_is_said_first(dist, monkeypatch, publish):
    dead = f"http://127.0.0.1:{free_port()}"
    destination(url=dead, kind="pypi", max_size="1M")
    wheel(dist, "ops", "1.0+cu128", "x @ file:///x.whl", platform="linux_x86_64", megabytes=2)
    said = publish("out", "--yes", expect=1).stderr
    assert all(part in said for part in ("local version", "over 1M", "linux_x86_64", "by address"))
    wheel("good", "ops")
    assert "could not be read" in publish("out", "--from", "good", expect=1).stderr
    monkeypatch.setitem(sys.modules, "twine", None)
    assert "cubake[pypi]" in publish("out", expect=2).stderr


GH = """
import hashlib, json, os, shutil, sys
from pathlib import Path

_, action, tag, *rest = sys.argv[1:]
assert rest[-2:] == ["--repo", "owner/name"]
release = Path("releases", tag)
if token := os.environ.get("GH_TOKEN"):
    sys.exit(f"HTTP 401: Bad credentials {token}")
if action == "create":
    release.mkdir(parents=True)
elif not release.exists():
    sys.exit("release not found")
elif action == "view":
    assets = []
    for file in release.iterdir():
        content = file.read_bytes()
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}" if file.suffix == ".whl" else None
        state = "uploaded" if content else "starter"
        assets.append({"name": file.name, "state": state, "digest": digest})
    print(json.dumps({"assets": assets}))
elif action == "upload":
    if (release / Path(rest[0]).name).exists():
        sys.exit("asset under the same name already exists")
    shutil.copy(rest[0], release)
elif action == "download":
    shutil.copy(release / rest[1], rest[3])
elif action == "delete-asset":
    (release / rest[0]).unlink()
"""


def test_a_github_release_gets_each_file_once(dist, tmp_path, monkeypatch, publish):
    destination(url="owner/name", kind="github")
    made = [wheel(dist, "ops", "1.0+cu128", id="ops/cuda12.8"), conda(dist, "la")]
    paths = [f"v1.0/{file.name}" for file in made]
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "needs gh" in publish("out", expect=2).stderr
    (write(tmp_path, {"bin/gh": f"#!{sys.executable}{GH}"}) / "bin/gh").chmod(0o755)
    assert actions(publish("out")) == {"v1.0": "create"} | dict.fromkeys(paths, "upload")
    assert not (tmp_path / "releases").exists()
    publish("out", "--yes")
    assert actions(publish("out", "--yes")) == dict.fromkeys(paths, "keep")
    (asset := tmp_path / "releases" / paths[0]).write_text("")  # as an interrupted upload is
    publish("out", "--yes")
    assert asset.read_bytes() == made[0].read_bytes()
    asset.write_text("other")
    assert "other bytes" in publish("out", "--yes", expect=1).stderr
    monkeypatch.setenv("GH_TOKEN", SECRET)
    assert "Bad credentials" in publish("out", expect=1).stderr
