import pytest

from cubake.compat.tags import index_name, toolchain_tag, toolchain_tag_in, with_local_version


@pytest.mark.parametrize(
    ("kind", "version", "tag"),
    [("cuda", "12.8", "cu128"), ("rocm", "6.3", "rocm6.3"), ("cpu", "", "cpu")],
)
def test_a_tag_is_found_again_in_a_local_version(kind, version, tag):
    assert toolchain_tag(kind, version) == tag
    assert toolchain_tag_in(f"{tag}.torch2.10") == tag


@pytest.mark.parametrize(
    ("version", "local", "joined"),
    [("1.0", "", "1.0"), ("1.0", "CU128_a-b", "1.0+cu128.a.b"), ("1.0+g1", "cpu", "1.0+g1.cpu")],
)
def test_a_version_has_one_local_part(version, local, joined):
    assert with_local_version(version, local) == joined


def test_an_index_is_named_for_its_toolchain_and_framework():
    assert [index_name("cu128"), index_name("cu128", "torch2.10")] == ["cu128", "cu128-torch2.10"]
