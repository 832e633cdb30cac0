import hashlib
import http.server
import shutil
import tomllib
from functools import partial

from cubake.cli.main import run
from helpers import serving, write


def test_a_release_of_the_index_is_pinned_by_its_hash(plan, tmp_path_factory, monkeypatch, capsys):
    sources = {"ops-1.0/setup.py": "import torch", "ops-1.0/k.cu": "f(cub::Max());"}
    page = '<a href="ops-1.0.tar.gz">ops-1.0.tar.gz</a>'
    index = write(tmp_path_factory.mktemp("index"), {"ops/index.html": page, **sources})
    shutil.make_archive(index / "ops/ops-1.0", "gztar", index, "ops-1.0")
    with serving(partial(http.server.SimpleHTTPRequestHandler, directory=index)) as address:
        monkeypatch.setattr("cubake.network.pip_config.package_indexes", lambda: [address])
        assert run(["init", "ops==one"]) == 2
        assert run(["init", "ops==2.0"]) == 1
        assert "no index has an sdist of ops==2.0" in capsys.readouterr().err
        assert run(["init", "ops==1.0"]) == 0
    recipe = tomllib.loads((plan.folder / "recipe.toml").read_text())
    sha256 = hashlib.sha256((index / "ops/ops-1.0.tar.gz").read_bytes()).hexdigest()
    assert recipe["source"] == {"pypi": "ops==1.0", "sha256": sha256}
    assert recipe["matrix"]["framework"] == ["torch2.10"]
