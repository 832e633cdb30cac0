"""A repository whose releases are immutable."""

import json
from pathlib import Path
from types import SimpleNamespace

from cubake.errors import CubakeError
from cubake.journal import Journal, Watcher
from cubake.publish.github import GitHub
from cubake.spec.workspace import Destination


def test_a_new_release_has_its_files_before_it_is_published(tmp_path, monkeypatch):
    (path := tmp_path / "ops-1.0.tar.gz").write_text("x")
    file = SimpleNamespace(file=path, artifact=SimpleNamespace(sha256="0" * 64))
    built, releases = SimpleNamespace(files=[file]), {}

    def gh(_, action, tag, *rest):
        if action == "create":
            releases[tag] = [Path(word).name for word in rest if word.startswith("/")]
            return ""
        if tag not in releases:
            raise CubakeError("release not found")
        if action != "view":
            raise CubakeError("HTTP 422: Cannot upload assets to an immutable release.")
        assets = [{"name": name, "digest": "sha256:" + "0" * 64} for name in releases[tag]]
        return json.dumps({"assets": assets, "isDraft": False})

    monkeypatch.setattr("cubake.host.program", lambda name: name)
    monkeypatch.setattr("cubake.publish.github.describe", lambda *_: SimpleNamespace(version="1.0"))
    monkeypatch.setattr(GitHub, "_gh", gh)
    github = GitHub(Destination(url="owner/name", kind="github"), None, Journal("", Watcher()))
    github.apply(built, github.plan(built))
    assert releases == {"v1.0": [path.name]}
