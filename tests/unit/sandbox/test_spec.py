from pathlib import Path

import pytest

from cubake.log import JobLog, Reporter
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.sandbox.saved import save_sandbox, saved_sandboxes
from cubake.sandbox.spec import Isolation, network_secrets


def create(folder, bubblewrap=None):
    return BuildSandbox.create(
        Isolation(bubblewrap, lambda name: folder / name), folder / "job/s", 1
    )


def test_each_change_makes_a_copy(tmp_path):
    bare = create(tmp_path, Path("bwrap"))
    full = bare.with_mount("src", tmp_path).with_path(Path("/first")).with_variables({"A": 1})
    assert bare == create(tmp_path, Path("bwrap"))
    assert (full.source, full.host.source) == (Path("/cubake/src"), tmp_path)
    assert full.environment()["PATH"] == "/first:/cubake/tools/bin:/cubake/shell"
    assert (full.variables["A"], full.dependencies) == ("1", None)


def test_without_bubblewrap_files_stay_where_they_are(tmp_path):
    assert create(tmp_path).with_mount("src", tmp_path).source == tmp_path


@pytest.mark.parametrize("proxy", ["http://ci:hunter2@proxy.invalid", "ci:hunter2@proxy.invalid:1"])
def test_a_proxys_login_reaches_the_command_but_is_not_saved(tmp_path, proxy):
    settings = {"https_proxy": proxy, "no_proxy": "localhost"}
    sandbox = create(tmp_path).with_network(settings)
    save_sandbox(sandbox, "a/b", sandbox.home)
    (saved,) = saved_sandboxes(tmp_path)
    assert "hunter2" not in repr(saved)
    assert saved.env["no_proxy"] == "localhost"
    command = ["/bin/sh", "-c", 'printf %s "$https_proxy" > seen']
    sandbox.run(command, JobLog("a/b", Reporter()), secrets=network_secrets(settings))
    assert (sandbox.host.home / "seen").read_text() == proxy
