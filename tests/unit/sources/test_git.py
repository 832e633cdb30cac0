import pytest

from cubake import files
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter
from cubake.sources.git import check_out
from helpers import commit, git, write


def test_a_commit_comes_with_its_submodules_and_no_history(tmp_path):
    commit(write(tmp_path / "lib", {"lib.h": "1"}))
    main = write(tmp_path / "main", {"a.cu": "old"})
    commit(main)
    git(main, "submodule", "add", "../lib", "third_party/lib")
    rev = commit(main)
    commit(write(main, {"a.cu": "new"}))
    check_out(str(main), rev, tmp_path / "out", JobLog("job", Reporter()))
    names = [str(path.relative_to(tmp_path / "out")) for path in files.walk(tmp_path / "out")]
    assert names == [".gitmodules", "a.cu", "third_party/lib/lib.h"]
    assert (tmp_path / "out/a.cu").read_text() == "old"
    with pytest.raises(CubakeError, match=f"commit {'0' * 40} of .* could not be fetched"):
        check_out(str(main), "0" * 40, tmp_path / "none", JobLog("job", Reporter()))
