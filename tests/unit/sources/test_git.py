import pytest

from cubake import files
from cubake.cache.cache import Cache
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter
from cubake.sources.git import fetch_commit
from cubake.sources.tree import TreeStore
from helpers import commit, git, write


def test_a_commit_comes_with_its_submodules_and_no_history(tmp_path):
    commit(write(tmp_path / "lib", {"lib.h": "1"}))
    main = write(tmp_path / "main", {"a.cu": "old"})
    commit(main)
    git(main, "submodule", "add", "../lib", "third_party/lib")
    rev = commit(main)
    commit(write(main, {"a.cu": "new"}))
    trees, log = TreeStore(Cache(tmp_path / "cache")), JobLog("job", Reporter())
    out = trees.path(fetch_commit(str(main), rev, (), None, trees, log))
    names = [str(path.relative_to(out)) for path in files.walk(out)]
    assert names == [".gitmodules", "a.cu", "third_party/lib/lib.h"]
    assert (out / "a.cu").read_text() == "old"
    with pytest.raises(CubakeError, match=f"commit {'0' * 40} of .* could not be fetched"):
        fetch_commit(str(main), "0" * 40, (), None, trees, log)
