import gzip
import sys
import tarfile

import pytest

from cubake.spec.document import MAX_BYTES
from helpers import write


def axis(name, size):
    return f"matrix.axis.{name} = {list(range(size))}\n"


def test_a_huge_file_is_refused_unread(plan):
    with (plan.folder / "recipe.toml").open("wb") as file:
        file.truncate(MAX_BYTES * 1000)
    assert "is over the limit of 16 MiB" in plan.error(None)


def test_a_huge_matrix_is_refused_unexpanded(plan):
    assert "has over 100,000 jobs" in plan.error("".join(axis(name, 100) for name in "abcdef"))


def test_a_huge_archive_is_refused_by_its_header(plan):
    member = tarfile.TarInfo("demo-1.0/big")
    member.size = 2**40
    (plan.folder / "demo-1.0.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    assert "unpacks to over 1.0 GiB" in plan.error(None, "demo-1.0.tar.gz")


def test_folders_count_as_members(plan, monkeypatch):
    monkeypatch.setattr("cubake.formats.archives.MAX_MEMBERS", 3)
    with tarfile.open(plan.folder / "demo-1.0.tar", "w") as tar:
        for name in "abcd":
            tar.add(plan.folder, name, recursive=False)
    assert "or 3 files" in plan.error(None, "demo-1.0.tar")


@pytest.mark.parametrize(
    "extra",
    ["", 'matrix.toolchain = "cuda12.9"\nmatrix.framework = "torch2.10"', 'build.recipes = "lib"'],
    ids=["plain", "warned", "needing"],
)
def test_planning_is_linear_in_the_jobs(plan, extra):
    def calls(size):
        """Counted, since time depends on what else the machine is doing."""
        common = axis("n", size) + 'wheel.local = "{axis.n}"\n'
        write(plan.folder, {"lib/setup.py": "", "lib/recipe.toml": "schema = 1\n" + common})
        count = 0

        def tick(*_):
            nonlocal count
            count += 1

        previous = sys.getprofile()
        sys.setprofile(tick)
        try:
            assert len(plan(common + extra)["jobs"]) >= size
        finally:
            sys.setprofile(previous)
        return count

    plan(None)  # imports and schemas are paid for once
    few, more, most = calls(1), calls(51), calls(201)
    assert most - few < 4 * (more - few) * 1.1
