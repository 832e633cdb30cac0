import pytest


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBAKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("cubake.host.machine", lambda: "x86_64")
