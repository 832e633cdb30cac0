import os
import re
import sys
from pathlib import Path

from helpers import ROOT, output


def test_its_commands_work_as_written(tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    printed = output("bash", "-e", "-c", "\n".join(blocks), cwd=tmp_path, env=env).splitlines()
    assert "as expected: a T4 needs architecture 75" in printed
    assert printed[-1] == "42"
    assert (tmp_path / "doubler/.github/workflows/cubake.yml").is_file()
