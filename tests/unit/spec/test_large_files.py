import os
import tarfile

import pytest

from cubake.cli.main import run
from helpers import write

SIZE = 3 * 2**30


@pytest.mark.parametrize(
    "name", ["setup.py", "setup.cfg", "PKG-INFO", "CMakeLists.txt", "meson.build", "pyproject.toml"]
)
def test_a_huge_file_that_describes_the_project_is_refused(plan, name):
    os.truncate(write(plan.folder, {name: ""}) / name, SIZE)
    assert f"{name}: is over the limit of 16 MiB" in plan.error(None)
    assert run(["init"]) == 2


def test_in_an_archive_it_is_refused_by_its_header_alone(plan):
    member = tarfile.TarInfo("demo-1.0/setup.py")
    member.size = 17 * 2**20
    (plan.folder / "demo.tar").write_bytes(member.tobuf() + bytes(1024))
    assert "demo.tar/demo-1.0/setup.py: is over the limit" in plan.error(None, "demo.tar")


def test_a_huge_file_that_is_only_searched_is_skipped(plan):
    os.truncate(write(plan.folder, {"table.h": ""}) / "table.h", SIZE)
    assert plan.ids(None) == ["cpu-py3.12"]
