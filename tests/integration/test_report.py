"""The report in a real browser, what CI systems are shown, and merging runners' folders."""

import json
import os
import shutil
from html.parser import HTMLParser

import pytest

from browser import chromium
from helpers import KERNEL, build, cubake, scripted

HOSTILE = "<img src=x onerror=alert(1)></pre><h1>"
SCRIPT = f"""
echo '::error::from the log'
test $KIND = good || {{ echo 'error: {HOSTILE} 100%'; false; }}
nvcc -shared -Xcompiler -fPIC k.cu -o scripted/libk.so
"""
RECIPE = """
matrix = { toolchain = "cuda13.0", axis.kind = ["good", "bad"] }
build = { archs = "80+ptx", env.KIND = "{axis.kind}" }
wheel.local = "{axis.kind}"
"""


class Page(HTMLParser):
    """As Chromium has built it."""

    def __init__(self, file, profile):
        super().__init__()
        self.elements, self.text = [], ""
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        self.feed(chromium(*flags, "--dump-dom", file.as_uri()))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def runners(tmp_path_factory):
    folder = scripted(tmp_path_factory.mktemp("report"), SCRIPT, RECIPE, {"k.cu": KERNEL})
    build(folder, "--axis", "kind=good", "-o", folder / "runners/1", "--no-check")
    cubake(folder, "test", "--from", folder / "runners/1", "-o", folder / "runners/tests")
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(folder / "runners/summary")}
    return folder, build(
        folder, "--axis", "kind=bad", "-o", folder / "runners/2", env=env, expect=1
    )


def test_the_page_of_merged_folders(runners, tmp_path):
    folder, dist = runners[0], tmp_path / "dist"
    cubake(folder, "merge", "runners", "-o", dist)
    bad, good = json.loads((dist / "manifest.json").read_text())["jobs"]
    assert (bad["status"], good["status"]) == ("failed", "built")
    assert all((dist / job["log"]).is_file() for job in (bad, good))

    page = Page(dist / "report.html", tmp_path / "profile")
    tags = [tag for tag, _ in page.elements]
    assert HOSTILE in page.text
    assert (tags.count("h1"), {"img", "script", "link"} & set(tags)) == (1, set())
    assert f"pip install -f wheelhouse {good['artifacts'][0]['path']}" in page.text
    assert "check: passed" in page.text
    marks = [found["class"] for _, found in page.elements if found.get("title")]
    assert marks[:3] == ["none", "none", "native"] and "jit" in marks  # V100, T4, A100
    assert sum(found.get("class", "").startswith("bar") for _, found in page.elements) == 2


def test_merge_refuses_a_changed_file(runners, tmp_path):
    copy = shutil.copytree(runners[0] / "runners", tmp_path / "runners")
    next(copy.glob("1/wheelhouse/*")).write_bytes(b"x")
    assert "recorded hash" in cubake(tmp_path, "merge", "runners", expect=1).stderr
    assert not (tmp_path / "dist").exists()


def test_github_gets_folds_annotations_and_a_summary(runners):
    folder, run = runners
    lines = run.stderr.splitlines()
    token = next(line for line in lines if line.startswith("::stop-commands::")).split("::")[2]
    start, end = lines.index(f"::stop-commands::{token}"), lines.index(f"::{token}::")
    assert lines[start - 1].startswith("::group::scripted/") and lines[end + 1] == "::endgroup::"
    assert start < lines.index("::error::from the log") < end
    assert (
        lines[end + 2].startswith("::error title=scripted/cuda13.0") and "100%25" in lines[end + 2]
    )
    assert "| failed |" in (folder / "runners/summary").read_text()


def test_a_mistake_is_annotated_at_its_line(tmp_path):
    scripted(tmp_path, "", "\nbiuld = 1")
    said = cubake(tmp_path, "plan", env={"GITHUB_ACTIONS": "true"}, expect=2).stderr
    assert "::error file=recipe.toml,line=3::" in said
