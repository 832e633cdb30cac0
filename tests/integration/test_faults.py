"""Each fault is really caused. Afterwards nothing partial is in dist/, and the command works."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
import zipfile
from pathlib import Path

import pytest

from cubake import files
from helpers import build, cubake, locked_prefix, scripted

LIBRARY = "echo 'int f() { return 1; }' > f.c\ngcc -fPIC -c f.c -o f.o\n"
LIBRARY += "gcc -shared f.o -o scripted/libf.so"


def start(cwd, *arguments, env=None, prefix=()):
    command = [*prefix, sys.executable, "-P", "-m", "cubake", "build", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=cwd, env=os.environ | (env or {}), stderr=subprocess.PIPE, text=True
    )


def reach(process, stage):
    assert any(line.endswith(f": {stage}\n") for line in process.stderr)


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_running(marker):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes().startswith(marker.encode()):
                return True
        except OSError:
            continue
    return False


def assert_whole(dist):
    listed = (
        json.loads((dist / "manifest.json").read_text())["jobs"]
        if (dist / "manifest.json").exists()
        else []
    )
    for artifact in (artifact for job in listed for artifact in job["artifacts"]):
        assert files.sha256(dist / artifact["path"]) == artifact["sha256"]
    for path in dist.glob("wheelhouse/*"):
        with zipfile.ZipFile(path) as wheel:
            assert wheel.testzip() is None


def bwrap(*options):
    return [
        locked_prefix("bubblewrap") / "bin/bwrap",
        "--unshare-user",
        "--dev-bind",
        "/",
        "/",
        *options,
    ]


@pytest.mark.parametrize(
    ("sent", "code", "options"),
    [
        (signal.SIGINT, 130, []),
        (signal.SIGTERM, 130, ["--no-sandbox"]),
        (signal.SIGKILL, -9, ["--no-sandbox"]),
    ],
)
def test_a_stopped_build_leaves_no_child(tmp_path, sent, code, options):
    marker = f"sleeper-{uuid.uuid4()}"
    script = f"trap '' INT TERM\n(exec -a {marker} bash -c 'sleep 600; true') &\nwait"
    with start(scripted(tmp_path, script), *options) as process:
        assert eventually(lambda: is_running(marker))
        process.send_signal(sent)
        assert process.wait(60) == code
    assert eventually(lambda: not is_running(marker))
    assert not list(tmp_path.glob("dist/wheelhouse/*"))


def test_kill_9_at_each_stage(tmp_path):
    scripted(tmp_path, LIBRARY)
    for stage in ("source", "lock", "environment", "compile", "package", "audit", "check"):
        with start(tmp_path, "--no-cache") as process:
            reach(process, stage)
            process.kill()
        assert_whole(tmp_path / "dist")
    assert build(tmp_path).job["checked"]
    assert_whole(tmp_path / "dist")


def test_a_full_disk(tmp_path):
    scripted(tmp_path, "head -c 2000000 /dev/urandom > scripted/data")
    (tmp_path / "dist").mkdir()
    script = """
    head -c 2000000 /dev/zero > dist/filler
    "$@" && exit 9
    test -z "$(ls -A dist/wheelhouse)" || exit 8
    rm dist/filler
    "$@" && ls dist/wheelhouse/*.whl
    """
    small = bwrap("--size", "3000000", "--tmpfs", tmp_path / "dist", "sh", "-c", script, "sh")
    assert "No space left on device" in cubake(tmp_path, "build", "--no-check", prefix=small).stderr


@pytest.mark.parametrize(
    "script",
    [
        "(ulimit -v 200000; g++ -c big.cpp -o big.o)",
        # What the kernel's OOM killer does.
        "g++ -c big.cpp -o big.o &\n"
        "until p=$(grep -l ^cc1plus /proc/[0-9]*/comm 2>/dev/null); do sleep 0.02; done\n"
        "kill -9 $(basename $(dirname $p))\nwait $!",
    ],
    ids=["refused", "killed"],
)
def test_a_compiler_that_runs_out_of_memory(tmp_path, script):
    big = "#include <regex>\nstruct Big { int v[20000000]; "
    big += "constexpr Big() : v{} { for (int& x : v) x = 1; } };"
    big += "\nBig big;"
    run = build(scripted(tmp_path, script, files={"big.cpp": big}), expect=1)
    assert "ran out of memory, or was killed for it: raise build.memory" in run.stderr


def test_a_job_has_a_time_limit(tmp_path):
    run = build(scripted(tmp_path, "sleep 600", 'build.timeout = "3s"'), expect=1)
    assert "ran out of time" in run.stderr


@pytest.mark.parametrize("option", ["--fail-fast", "--time-budget=1s"])
def test_stopped_jobs_are_in_the_manifest_and_the_report(tmp_path, option):
    recipe = 'matrix.axis.n = ["1", "2"]\nwheel.local = "{axis.n}"'
    scripted(tmp_path, "false" if option == "--fail-fast" else "sleep 600", recipe)
    run = build(tmp_path, "--jobs", "1", option, expect=1)
    assert json.loads((tmp_path / "dist/manifest.json").read_text()) == run.json
    stopped = [job for job in run.json["jobs"] if job["status"] == "skipped"]
    assert stopped[0]["error"] in (tmp_path / "dist/report.html").read_text()


def test_a_failed_build_keeps_earlier_files_but_does_not_publish_them(tmp_path):
    folder = scripted(tmp_path, "true", "")
    good = build(folder).artifact
    scripted(folder, "false", 'package.version = "1.1"')
    build(folder, expect=1)
    assert good.exists()
    assert "no built file" in cubake(folder, "publish", "site", "--allow-failed", expect=2).stderr


def test_an_sdist_is_not_recorded_as_checked(tmp_path):
    backend = """
    import shutil
    def build_sdist(folder, config_settings=None):
        shutil.make_archive(f"{folder}/scripted-1.0", "gztar", ".", "scripted-1.0")
        return "scripted-1.0.tar.gz"
    """
    sources = {"backend.py": backend, "scripted-1.0/PKG-INFO": "Name: scripted\nVersion: 1.0\n"}
    assert not build(scripted(tmp_path, "", 'outputs = "sdist"', sources)).job["checked"]
    assert "dry run" in cubake(tmp_path, "publish", "site").stderr


def test_two_builds_share_a_cache_and_an_output_folder(tmp_path):
    scripted(tmp_path, LIBRARY, 'matrix.axis.n = ["1", "2", "3"]\nwheel.local = "{axis.n}"')
    with start(tmp_path, "--axis", "n=1,2") as one, start(tmp_path, "--axis", "n=2,3") as two:
        assert (one.wait(300), two.wait(300)) == (0, 0), one.stderr.read() + two.stderr.read()
    assert len(json.loads((tmp_path / "dist/manifest.json").read_text())["jobs"]) == 3
    assert len(list(tmp_path.glob("dist/wheelhouse/*"))) == 3
    assert_whole(tmp_path / "dist")


def test_damaged_results_sources_and_objects_are_not_used(tmp_path, cache):
    scripted(tmp_path, f"{LIBRARY}\ncp note scripted/", files={"note": f"intact {uuid.uuid4()}"})
    first = build(tmp_path, "--no-check").job
    note = (tmp_path / "note").read_bytes()
    victims = [
        *cache.glob(f"results/{first['digest']}/wheelhouse/*"),
        *(p for p in cache.glob("sources/*/note") if p.read_bytes() == note),
    ]
    assert len(victims) == 2
    for path in [
        *victims,
        *(p for p in cache.glob("objects/?/?/*") if p.is_file() and len(p.name) > 20),
    ]:
        path.write_bytes(path.read_bytes()[:-4] + b"junk")
    files.remove(tmp_path / "dist")
    second = build(tmp_path, "--no-check").job
    assert (second["status"], second["artifacts"]) == ("built", first["artifacts"])


def test_a_cache_of_its_own_is_fetched_moved_pruned_and_mended(tmp_path):
    recipe = 'wheel.requires = "six"\ncheck.requires = "iniconfig"\n'
    recipe += "check.commands = \"python -c 'import iniconfig, six'\"\n[conda]"
    folder = scripted(tmp_path / "project", LIBRARY, recipe)
    usual = build(folder, "--no-check").job["artifacts"]
    own = {"CUBAKE_CACHE": str(tmp_path / "first")}
    cubake(folder, "fetch", env=own)
    own = {"CUBAKE_CACHE": str((tmp_path / "first").rename(tmp_path / "moved"))}

    with start(folder, "--offline", env=own, prefix=bwrap("--unshare-net")) as process:
        reach(process, "compile")
        assert cubake(folder, "cache", "prune", "--max-size", "0", "--json", env=own).json["busy"]
        assert process.wait(600) == 0, process.stderr.read()
    (job,) = json.loads((folder / "dist/manifest.json").read_text())["jobs"]
    assert (job["checked"], job["artifacts"]) == (True, usual)

    next((tmp_path / "moved").glob("envs/*/libexec/gcc/*/*/cc1")).write_bytes(b"damaged")
    assert build(folder, "--no-cache", "--no-check", env=own).job["artifacts"] == usual

    assert cubake(folder, "cache", "info", "--json", env=own).json["size"] > 2**29
    assert (
        0
        < cubake(folder, "cache", "prune", "--max-size", "300M", "--json", env=own).json["size"]
        <= 300 * 2**20
    )
    files.remove(tmp_path / "moved")
