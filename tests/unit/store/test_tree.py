import os

import pytest

from cubake.store.tree import content_digest, list_files
from helpers import output, write

FILES = {
    ".gitignore": "*.o\n/build/\n",
    "a.cu": "",
    "a.o": "",
    "build/x": "",
    "docs/guide.md": "",
    "env/pyvenv.cfg": "",
    "out/log": "",
    "src/.gitignore": "!keep.o\n",
    "src/keep.o": "",
    "src/__pycache__/x.pyc": "",
}


@pytest.mark.parametrize("git", [False, True])
def test_ignored_files_and_outputs_stay_out(tmp_path, git):
    write(tmp_path, FILES)
    if git:
        output("git", "init", tmp_path)
    names = list_files(tmp_path, ["docs/**"], {tmp_path / "out"})
    assert names == [".gitignore", "a.cu", "src/.gitignore", "src/keep.o"]


def test_the_digest_sees_content_and_the_execute_bit_only(tmp_path):
    file = write(tmp_path, {"a": "1"}) / "a"
    first = content_digest(tmp_path, ["a"])
    os.utime(file, (0, 0))
    file.chmod(0o600)
    assert content_digest(tmp_path, ["a"]) == first
    file.chmod(0o700)
    second = content_digest(tmp_path, ["a"])
    file.write_text("2")
    assert len({first, second, content_digest(tmp_path, ["a"])}) == 3


def test_a_link_that_leads_out_stays_out(tmp_path):
    root = write(tmp_path, {"source/a.h": "", "outside/b.h": ""}) / "source"
    (root / "in.h").symlink_to("a.h")
    (root / "out").symlink_to(tmp_path / "outside")
    assert list_files(root, []) == ["a.h", "in.h"]


@pytest.mark.parametrize("git", [False, True])
def test_a_line_that_is_no_pattern_is_passed_over(tmp_path, git):
    write(tmp_path, {".gitignore": "!\nbuild\\\n*.o\n", "a.cu": "", "a.o": ""})
    if git:
        output("git", "init", tmp_path)
    assert list_files(tmp_path, []) == [".gitignore", "a.cu"]
