from types import SimpleNamespace

import pytest

from cubake.errors import CubakeError
from cubake.formats.wheel import Headers
from cubake.package.wheel import refuse_credentials
from helpers import write


def headers(folder, line=""):
    text = f"Name: a\nProject-URL: Bugs, https://host.example/issues?q=open\n{line}"
    return Headers(write(folder, {"METADATA": text}) / "METADATA")


@pytest.mark.parametrize(
    "line",
    [
        "Requires-Dist: b @ https://host.example/b.whl?key=hunter2",
        "Project-URL: Source, https://ci:hunter2@host.example/a.git",
    ],
)
def test_a_secret_in_the_projects_own_metadata_is_refused(tmp_path, line):
    refuse_credentials(SimpleNamespace(metadata=headers(tmp_path)))
    with pytest.raises(CubakeError, match="holds a login or a token") as refusal:
        refuse_credentials(SimpleNamespace(metadata=headers(tmp_path, line)))
    assert "hunter2" not in str(refusal.value)


def test_no_value_can_start_another_field(tmp_path):
    with pytest.raises(CubakeError, match="has a line break"):
        headers(tmp_path).set("License-File", ["TERMS\nName: b"])
