"""Images, with the real buildah and a real registry."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time

import pytest
import requests
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from cubake import files
from cubake.formats import oci
from helpers import ROOT, build, cubake, project, scripted, write
from registries import LOGIN, PASSWORD, USER, make_base, registry

PLAIN = """
schema = 1
[image]
containerfile = "Containerfile"
base = "{base}"
tags = ["plain-{{platform}}"]
manifest-tags = ["plain"]
"""


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return make_base(tmp_path_factory.mktemp("base"))


@pytest.fixture
def host(tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry")) as address:
        yield address


def plain(folder, base, steps="COPY data /", more="", data="1"):
    recipe = PLAIN.format(base=base) + more
    return write(folder, {"recipe.toml": recipe, "Containerfile": f"FROM x\n{steps}", "data": data})


def contents(manifest):
    found = ((m.name, a.extractfile(m).read()) for m, a in oci.members(manifest) if m.isfile())
    return dict(found)


def listed(host, tag):
    accept = {"Accept": f"{oci.INDEX}, {oci.MANIFEST}"}
    url = f"http://{host}/v2/team/app/manifests/{tag}"
    entries = requests.get(url, auth=(USER, PASSWORD), headers=accept).json()["manifests"]
    return [(entry["platform"]["architecture"], oci.hash_of(entry)) for entry in entries]


def test_both_recipes_plan_their_tags():
    def tags(recipe, key="tags"):
        jobs = cubake(ROOT, "plan", recipe, "--json", "--date", "20261225").json["jobs"]
        return sorted(tag for job in jobs for tag in job[key])

    gpus = ("rocm630-mi30x", "rocm700-mi30x", "rocm700-mi35x")
    assert tags("nightly") == [
        f"v1.0.0-{gpu}-20261225{end}" for gpu in gpus for end in ("", "-srt")
    ]
    toolchains = ("cuda11.8", "cuda12.4", "cuda12.8", "cuda12.9", "cuda13.0", "rocm6.2")
    shared = sorted(f"{target}-{each}" for target in ("base", "base-dev") for each in toolchains)
    assert tags("devimage", "manifest_tags") == shared
    assert tags("devimage") == [f"{tag}-x86_64" for tag in shared]
    assert (
        "base, base-dev" in cubake(ROOT, "plan", "devimage", "--axis", "target=x", expect=2).stderr
    )


@pytest.mark.parametrize(
    ("tag", "said"), [("a+b", "'a+b', which is not a tag"), ("same", "would both be tagged same")]
)
def test_bad_tags_are_caught_at_planning(tag, said):
    assert said in cubake(ROOT, "plan", "nightly", "--set", f"image.tags={tag}", expect=2).stderr


@pytest.mark.parametrize(
    "only", ["devimage/cuda12.8-*,nightly/*mi35x-srt", pytest.param("*", marks=pytest.mark.matrix)]
)
def test_both_recipes_build_on_another_base(tmp_path, base, only):
    options = ["--only", only, "--set", f"vars.base={base}", "--locked", "-o", tmp_path]
    jobs = {job["id"]: job for job in build(ROOT, "devimage", "nightly", *options).json["jobs"]}
    assert all(job["checked"] for job in jobs.values())
    lower, upper = (
        tmp_path / jobs[f"devimage/cuda12.8-x86_64-{target}"]["artifacts"][0]["path"]
        for target in ("base", "base-dev")
    )
    assert set(oci.parts(lower)[1:-1]) < set(oci.parts(upper))
    assert contents(upper)["opt/devimage/stages"] == b"base\ndev\n"


def test_a_wheel_on_a_base_gives_one_digest_and_carries_another_image(tmp_path, base):
    recipe = f'wheel.requires = "six"\nimage.base = "{base}"\n'
    recipe += "check.commands = \"python -c 'import scripted, six'\""
    one = scripted(tmp_path / "app", "echo 'X = 1' > scripted/__init__.py", recipe)
    two = shutil.copytree(one, tmp_path / "elsewhere/app")
    image = build(one).job["artifacts"][1]
    again = build(
        two, "--no-cache", "--no-check", prefix=["sh", "-c", 'umask 077; exec "$@"', "sh"]
    )
    assert again.job["artifacts"][1] == image

    manifest = one / "dist" / image["path"]
    labels = oci.read(oci.parts(manifest)[0])["config"]["Labels"]
    assert labels["org.opencontainers.image.base.digest"] == image["base_digest"]
    bill = contents(manifest)["usr/share/cubake/cubake.cdx.json"].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(bill) is None
    assert {"bash", "python", "scripted", "six"} <= {
        c["name"] for c in json.loads(bill)["components"]
    }

    top = plain(tmp_path / "top", "recipe:app", "RUN python -c 'import scripted'")
    assert [job["status"] for job in build(top, "--no-check").json["jobs"]] == ["cached", "built"]


@pytest.mark.matrix
def test_a_conda_package_on_a_base(tmp_path, base):
    recipe = f'outputs = ["conda", "image"]\nimage.base = "{base}"'
    assert build(scripted(tmp_path, "true", recipe)).job["checked"]


def test_an_images_conda_packages_are_locked(tmp_path):
    recipe = 'schema = 1\nconda.depends = "fmt"\nimage.base = "scratch"'
    folder = project(tmp_path, "scale", {"recipe.toml": recipe})
    assert "cubake lock" in build(folder, "--locked", "--no-check", expect=2).stderr
    # An older version than the channel's newest, as a lock holds once time has passed.
    cubake(folder, "lock", "--set", "conda.depends=fmt <12")
    lock = folder / "recipe.lock"
    lock.write_text(lock.read_text().replace('"fmt <12"', '"fmt"'))
    (pinned,) = set(re.findall(r'"(fmt-.*?)\.conda"', lock.read_text()))
    image = build(folder, "--locked", "--no-check").job["artifacts"][1]
    assert f"opt/cubake/env/conda-meta/{pinned}.json" in contents(folder / "dist" / image["path"])


def test_secrets_in_build_arguments_stay_out_of_the_image(tmp_path, base, host):
    args = 'args = { INDEX = "https://me:hunter2hunter2@index.example/simple", TOKEN = "hunter2" }'
    steps = "ARG INDEX\nARG TOKEN\nLABEL index=$INDEX key=$TOKEN\nRUN test ${#TOKEN} = 7"
    run = build(plain(tmp_path, base, steps, args))
    assert "https://index.example/simple" in oci.parts(run.artifact)[0].read_text()
    assert not [path for path in files.walk(tmp_path / "dist") if b"hunter2" in path.read_bytes()]

    run = build(plain(tmp_path, base, "ARG INDEX\nENV PIP_INDEX_URL=$INDEX", args), expect=1)
    assert "image.args.INDEX holds a secret, and ENV copies it" in run.stderr
    run = build(plain(tmp_path, f"me:hunter2@{host}/app"), expect=2)
    assert "image.base holds a login" in run.stderr
    assert "hunter2" not in run.stdout + run.stderr


def test_locked_refuses_another_image_that_has_no_digest(tmp_path, base, host):
    run = build(plain(tmp_path, base, f"COPY --from={host}/tools /a /a"), "--locked", expect=2)
    assert f"{host}/tools, which --locked needs to have pinned" in run.stderr


def test_run_has_no_network_unless_asked_and_checks_run_inside(tmp_path, base, host):
    plain(tmp_path, base, f"RUN bash -c 'echo > /dev/tcp/{host.replace(':', '/')}'")
    assert "the image failed" in build(tmp_path, expect=1).stderr
    build(tmp_path, "--set", "image.network=true")
    plain(tmp_path, base, more='[check]\ncommands = ["cat /data", "cat /absent"]')
    assert "`cat /absent` failed in the image" in build(tmp_path, expect=1).stderr
    assert not json.loads((tmp_path / "dist/manifest.json").read_text())["jobs"][0]["artifacts"]


def test_a_second_architecture_is_added_and_replaced(tmp_path, base, host):
    def published(base, data, *options):
        plain(tmp_path / "p", base, data=data)
        files.remove(tmp_path / "p/dist")
        (image,) = build(tmp_path / "p", *options).job["artifacts"]
        arguments = ["publish", f"oci://{host}/team/app", "--json", "--allow-unchecked"]
        planned = cubake(tmp_path / "p", *arguments, env=LOGIN).json["changes"]
        assert cubake(tmp_path / "p", *arguments, "--yes", env=LOGIN).json["changes"] == planned
        after = cubake(tmp_path / "p", *arguments, env=LOGIN).json["changes"]
        assert {change["action"] for change in after} == {"keep"}
        return image["sha256"]

    arm, options = make_base(tmp_path / "arm", "arm64"), ["--platform", "aarch64"]
    first, second = published(base, "1"), published(arm, "1", *options)
    assert listed(host, "plain") == [("amd64", first), ("arm64", second)]
    third = published(arm, "2", *options)
    assert third != second
    assert listed(host, "plain") == [("amd64", first), ("arm64", third)]

    wrong = LOGIN | {"CUBAKE_REGISTRY_PASSWORD": "not-this-one"}
    arguments = ["publish", f"oci://{host}/team/app", "--allow-unchecked"]
    said = cubake(tmp_path / "p", *arguments, env=wrong, expect=1).stderr
    assert "refused the user name or password" in said
    assert "not-this-one" not in said


def test_a_base_from_a_registry_is_pinned_by_lock(tmp_path, base, host):
    def push(data):
        build(plain(tmp_path / "base", base, data=data))
        cubake(tmp_path / "base", "publish", f"oci://{host}/team/app", "--yes", env=LOGIN)

    secret = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    write(tmp_path, {"auth.json": json.dumps({"auths": {host: {"auth": secret}}})})
    login = {"REGISTRY_AUTH_FILE": str(tmp_path / "auth.json")}
    top = plain(tmp_path / "top", f"{host}/team/app:plain", "ENV A=1")
    push("old")
    assert "docker login" in cubake(top, "lock", expect=1).stderr
    assert "run `cubake lock`" in build(top, "--locked", env=login, expect=2).stderr
    cubake(top, "lock", env=login)
    push("new")
    run = build(top, "--locked", env=login)
    assert contents(run.artifact)["data"] == b"old"
    assert run.job["artifacts"][0]["base_digest"] in (top / "recipe.lock").read_text()
    assert not any(secret in log.read_text() for log in top.glob("dist/logs/*"))
    cubake(top, "lock", "--update", env=login)
    assert contents(build(top, env=login).artifact)["data"] == b"new"


def test_a_saved_image_is_written_once_and_serves_as_a_base(tmp_path, base):
    folder, archive = plain(tmp_path / "plain", base), tmp_path / "cache/image.tar"
    build(folder, "--set", "image.tags=v{date}", "--date", "20200101")
    assert "saved: plain:v20200101" in cubake(folder, "save", "plain", archive).stderr
    assert "current" in cubake(folder, "save", "plain", archive).stderr
    assert build(plain(tmp_path / "on-top", archive)).job["status"] == "built"


def test_save_from_a_registry_is_atomic(tmp_path, base, host):
    folder, archive = plain(tmp_path / "plain", base), tmp_path / "cache/image.tar"
    dated = ["--set", "image.tags=v{date}", "--date", "20200101"]
    build(folder, *dated)
    cubake(folder, "save", "plain", archive)
    old = archive.read_bytes()

    build(plain(folder, base, "RUN head -c 60000000 /dev/urandom > /large"), *dated)
    cubake(folder, "publish", f"oci://{host}/team/app", "--yes", env=LOGIN)
    arguments = ["save", "plain/*", archive, "--from", f"oci://{host}/team/app"]
    command = [sys.executable, "-P", "-m", "cubake", *arguments]
    with subprocess.Popen(command, cwd=folder, env=os.environ | LOGIN) as saving:
        while saving.poll() is None and len(list(archive.parent.iterdir())) < 2:
            time.sleep(0.002)
        saving.kill()
    assert archive.read_bytes() == old

    cubake(folder, *arguments, env=LOGIN)
    assert list(archive.parent.iterdir()) == [archive]
    with tarfile.open(archive) as saved:
        (entry,) = json.load(saved.extractfile("manifest.json"))
    assert entry["RepoTags"] == [f"{host}/team/app:v20200101"]
    assert "current" in cubake(folder, *arguments, env=LOGIN).stderr
