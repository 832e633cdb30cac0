import pickle
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

import pytest

from cubake import __version__
from cubake.cache.cache import Cache
from cubake.cluster import transfer
from cubake.cluster.dask_worker import RemoteMaking
from cubake.cluster.machines import why_refused
from cubake.cluster.messages import CHUNK, Chunk, encode
from cubake.cluster.placement import Capacity, choose
from cubake.errors import CubakeError
from cubake.fingerprint import code_hash
from cubake.sources.fetch import content_hash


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


def test_paths_travel_without_the_module_that_differs_between_pythons():
    paths = [Path("/a b"), PurePosixPath("c/d")]
    assert b"pathlib" not in encode(paths)
    assert repr(pickle.loads(encode(paths))) == repr(paths)


def test_a_folder_travels_in_bounded_pieces_and_is_checked(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "large").write_bytes(bytes(2 * CHUNK + 1))
    (source / "empty").touch(0o755)
    (source / "link").symlink_to("large")
    cache, key = Cache(tmp_path / "cache"), content_hash(source)
    for batch in transfer.batches(source, ["empty", "large", "link"]):
        assert len(pickle.dumps(batch)) < CHUNK + 1000
        transfer.add(tmp_path / "whole", batch)
        transfer.add(tmp_path / "cut", batch[:1])
    with pytest.raises(CubakeError, match="changed on their way"):
        transfer.kept(key, tmp_path / "cut", cache)
    assert content_hash(transfer.kept(key, tmp_path / "whole", cache)) == key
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
    job = SimpleNamespace(id="r/a", slug="r-a")
    job.recipe = SimpleNamespace(document=SimpleNamespace(origin="r"))
    context = SimpleNamespace(cache=Cache(tmp_path))
    making = RemoteMaking(SimpleNamespace(job=job), context, None, workers=None)
    with pytest.raises(CubakeError, match=expected):
        making._fetch(SimpleNamespace(name="w", ask=lambda *_: b"wrong"), path, "0" * 64)
    assert not list(tmp_path.rglob("*.whl"))
