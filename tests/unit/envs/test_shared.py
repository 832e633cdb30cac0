import pytest

from cubake.cache.cache import open_cache
from cubake.envs.lock_file import LockMode
from cubake.envs.locked_env import LockedEnv
from cubake.envs.toolchain_locks import ToolchainLocks
from cubake.log import JobLog, Reporter
from cubake.spec.workspace import load_workspace
from helpers import write


@pytest.mark.parametrize("folder", ["toolchains", "linked"])
def test_a_workspaces_own_toolchain_is_locked_beside_its_file(tmp_path, monkeypatch, folder):
    found = {"conda-forge/linux-64": {"gcc-1-0.conda": "0" * 64}}
    monkeypatch.setattr("cubake.envs.conda.solve", lambda request, *_: LockedEnv(request, found))
    toolchain = 'schema = 1\nkind = "cpu"\npackages = "gcc"'
    write(tmp_path, {"cubake.toml": "schema = 1", f"{folder}/mine.toml": toolchain})
    if folder == "linked":
        (tmp_path / "toolchains").symlink_to(folder)
    workspace = load_workspace(tmp_path)
    locks = ToolchainLocks(workspace, open_cache(), LockMode.ADD_MISSING)
    locks.toolchain(workspace.catalog.toolchains["mine"], "x86_64", JobLog("job", Reporter()))
    assert "gcc-1-0.conda" in (tmp_path / folder / "mine.lock").read_text()
