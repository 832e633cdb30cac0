"""What public registries answer, in skopeo's words."""

import hashlib
import json
import shlex
from types import SimpleNamespace

import pytest

from cubake.cache.cache import open_cache
from cubake.errors import CubakeError
from cubake.formats import oci
from cubake.log import JobLog, Reporter
from cubake.network.skopeo import Skopeo
from cubake.publish.registry import Registry

NAME = "registry.example/team/app"
READING = f"reading manifest v1 in {NAME}: "


@pytest.fixture
def skopeo(tmp_path):
    def answering(said, manifest=""):
        program = tmp_path / "bin/skopeo"
        program.parent.mkdir()
        line = shlex.quote(f'time="now" level=fatal msg="{said}"')
        ending = f"printf %s {shlex.quote(manifest)}" if manifest else "exit 1"
        program.write_text(f"#!/bin/sh\necho {line} >&2\n{ending}\n")
        program.chmod(0o755)
        return Skopeo(tmp_path, open_cache(), JobLog("test", Reporter()))

    return answering


@pytest.fixture
def built(tmp_path):
    config = oci.write_blob(tmp_path, {"architecture": "amd64", "os": "linux"})
    manifest = oci.write_blob(tmp_path, {"config": oci.describe(config), "layers": []})
    artifact = SimpleNamespace(sha256=manifest.name, tags=["v1"], manifest_tags=["all"])
    return SimpleNamespace(files=[SimpleNamespace(file=manifest, artifact=artifact)])


@pytest.mark.parametrize(
    "said",
    [
        READING + "manifest unknown",
        READING + "name unknown: The repository with name 'team/app' does not exist",
        READING + "requested access to the resource is denied",
        READING + "unauthorized: access to the requested resource is not authorized",
        "Requesting bearer token: received unexpected HTTP status: 403 Forbidden",
    ],
)
def test_a_first_publish_can_be_planned(skopeo, built, said):
    changes = Registry(NAME, skopeo(said)).plan(built)
    assert [(change.action, change.path) for change in changes] == [
        ("upload", "v1"),
        ("create", "all"),
    ]


def test_a_list_that_cannot_be_read_is_not_replaced(skopeo, built):
    registry = Registry(NAME, skopeo(READING + "requested access to the resource is denied"))
    with pytest.raises(CubakeError, match=":all does not exist, or access to it is denied"):
        registry.apply(built, [])


@pytest.mark.parametrize(
    ("said", "message"),
    [
        (READING + "authentication required", "refused the user name"),
        ("unable to retrieve auth token: invalid username/password", "refused the user name"),
        ("error getting credentials - err: exec: executable file not found", f"^{NAME}:v1: error"),
        ("open auth.json: permission denied", f"^{NAME}:v1: open"),
    ],
)
def test_other_failures_are_not_an_empty_repository(skopeo, built, said, message):
    with pytest.raises(CubakeError, match=message):
        Registry(NAME, skopeo(said)).plan(built)


def test_a_repository_that_a_push_does_not_make_is_explained(skopeo):
    said = "initiating layer upload to /v2/team/app/blobs/uploads/: name unknown: The repository"
    with pytest.raises(CubakeError, match="create the repository first"):
        skopeo(said).copy("oci:layout", f"docker://{NAME}:v1")


def test_a_digest_is_of_the_exact_bytes(skopeo):
    notes = {"url": "https://example.org", "authors": "team@example.org"}
    manifest = json.dumps({"annotations": notes}, separators=(",", ":")) + "\r\n"
    found = skopeo("a warning", manifest).digest(f"{NAME}:v1")
    assert found == f"sha256:{hashlib.sha256(manifest.encode()).hexdigest()}"
