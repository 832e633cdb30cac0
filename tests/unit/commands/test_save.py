import io
import tarfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from cubake.commands.save import save_remote
from cubake.errors import InputError

SKOPEO = SimpleNamespace(
    manifest=lambda _: b"{}",
    copy=lambda _, target: Path(target.split(":")[1]).write_text("new"),
    cache=SimpleNamespace(exclusive=nullcontext),
)


def tar(*names):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 2000
            archive.addfile(member, io.BytesIO(b"x" * 2000))
    return content.getvalue()


IMAGE = tar(f"{'a' * 64}.tar", f"{'b' * 64}.json", "manifest.json")


@pytest.mark.parametrize("content", [b"notes", tar("thesis.tex"), tar("manifest.json", "app.js")])
def test_a_file_that_is_no_image_archive_is_kept(tmp_path, content):
    (file := tmp_path / "a.tar").write_bytes(content)
    with pytest.raises(InputError, match="is not an image archive"):
        save_remote("app:1", file, SKOPEO)
    assert file.read_bytes() == content


@pytest.mark.parametrize("content", [IMAGE, IMAGE[:1000], b""], ids=["whole", "cut", "empty"])
def test_an_image_archive_is_replaced(tmp_path, content):
    (file := tmp_path / "a.tar").write_bytes(content)
    assert save_remote("app:1", file, SKOPEO)
    assert file.read_text() == "new"
