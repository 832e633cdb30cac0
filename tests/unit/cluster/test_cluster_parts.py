import pickle

import pytest

from cubake import __version__
from cubake.cache.cache import Cache
from cubake.cluster import transfer
from cubake.cluster.dask_worker import fetch_file
from cubake.cluster.machines import why_refused
from cubake.cluster.messages import CHUNK, Chunk
from cubake.cluster.placement import Capacity, choose
from cubake.errors import CubakeError
from cubake.fingerprint import code_hash
from cubake.sources.tree import TreeStore, content_hash


def test_kernels_stay_on_one_worker_unless_another_would_idle():
    home, other = workers = [Capacity(4, 8, {"a1": 2}, {"a"}), Capacity(4, 8)]
    assert choose(workers, "a", 2, {"b": 1}) is home
    assert choose(workers, "b", 2, {"b": 1}) is other
    assert choose(workers, "a", 2, {}) is other
    other.running["b1"] = 2
    assert choose(workers, "a", 2, {}) is home


def test_a_job_waits_for_a_worker_with_the_memory():
    _, large = workers = [Capacity(8, 4), Capacity(2, 16)]
    assert choose(workers, "a", 10, {}) is large
    large.running["b"] = 10
    assert choose(workers, "a", 10, {}) is None


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        (None, "no cubake"),
        ({"version": "0.0"}, "has cubake 0.0"),
        ({"version": __version__}, "has other code"),
        (
            {"version": __version__, "code": code_hash(), "platform": "linux sparc"},
            "is linux sparc",
        ),
    ],
)
def test_another_version_or_platform_is_refused(facts, reason):
    assert reason in why_refused(facts)


def test_a_folder_travels_in_bounded_pieces_and_is_checked(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "large").write_bytes(bytes(2 * CHUNK + 1))
    (source / "empty").touch(0o755)
    (source / "link").symlink_to("large")
    trees, key = TreeStore(Cache(tmp_path / "cache")), content_hash(source)
    for batch in transfer.batches(source, ["empty", "large", "link"]):
        assert len(pickle.dumps(batch)) < CHUNK + 1000
        transfer.add(tmp_path / "whole", batch)
        transfer.add(tmp_path / "cut", batch[:1])
    with pytest.raises(CubakeError, match="changed on their way"):
        transfer.store(key, tmp_path / "cut", trees)
    assert not transfer.store(key, tmp_path / "absent", trees)
    assert transfer.store(key, tmp_path / "whole", trees)
    assert content_hash(trees.path(key)) == key
    with pytest.raises(CubakeError, match="leads out"):
        transfer.add(tmp_path / "other", [Chunk("../outside")])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("wheelhouse/../../a.whl", "no artifact's path"),
        ("manifest.json", "no artifact's path"),
        ("wheelhouse/a.whl", "changed on its way"),
    ],
)
def test_a_workers_paths_and_bytes_are_checked(tmp_path, path, expected):
    with pytest.raises(CubakeError, match=expected):
        fetch_file(lambda offset: b"wrong", tmp_path, path, "0" * 64)
    assert not list(tmp_path.rglob("*.whl"))
