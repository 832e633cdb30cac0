import os

from cubake.store.cache import marker_of, open_cache
from cubake.store.upkeep import prune
from helpers import write


def test_a_folder_that_holds_other_things_is_not_taken_over(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBAKE_CACHE", str(write(tmp_path, {"work/thesis/a.tex": "mine"})))
    assert prune(open_cache(), 0).freed == 0
    assert open_cache().root == tmp_path / "cubake"
    assert (tmp_path / "work/thesis/a.tex").read_text() == "mine"


def test_the_oldest_goes_first_and_what_is_held_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBAKE_CACHE", str(tmp_path))
    earlier, running = open_cache(), open_cache()
    for age, (cache, name) in enumerate([(running, "held"), (earlier, "old"), (earlier, "new")]):
        folder = cache.folder("envs", name, lambda folder: write(folder, {"f": "x" * 1000}))
        os.utime(marker_of(folder), (age, age))
    earlier.release()
    assert prune(earlier, 2500).size < 2500
    assert sorted(path.name for path in tmp_path.glob("envs/*/")) == ["held", "new"]
