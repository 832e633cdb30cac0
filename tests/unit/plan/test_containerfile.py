import pytest

from cubake.image.containerfile import unpinned_images


@pytest.mark.parametrize(
    ("text", "replaces", "expected"),
    [
        ("FROM x AS one\nFROM one\nCOPY --from=artifacts . /\nCOPY --from=0 a b", True, []),
        ("FROM host/a:1", False, ["host/a:1"]),
        ("ARG BASE=x\nFROM ${BASE}\nRUN tool --from=here", False, []),
        ("ARG V=2\nFROM x\nfrom --platform=$P \\\n host/b:$V as b", True, ["host/b:2"]),
        ("FROM x\nRUN --mount=type=bind,from=host/c,target=/c true", True, ["host/c"]),
        ("FROM x\nCOPY --from=host/d@sha256:00 a b", True, []),
    ],
)
def test_images_without_a_digest_are_found(text, replaces, expected):
    assert unpinned_images(text, {"BASE": "base"}, "base", replaces=replaces) == expected
