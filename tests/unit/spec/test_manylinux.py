import pytest

from cubake.spec.catalog import load_catalog


@pytest.mark.parametrize(
    ("tag", "limits"),
    [
        ("manylinux2014_x86_64", "2.17 3.4.19 1.3.7"),
        ("manylinux2014_aarch64", "2.18 3.4.19 1.3.7"),
        ("manylinux_2_26_x86_64", "2.26 3.4.22 1.3.10"),
        ("manylinux_2_26_aarch64", "2.26 3.4.24 1.3.11"),
        ("manylinux_2_28_x86_64", "2.28 3.4.24 1.3.11"),
    ],
)
def test_a_tag_allows_what_auditwheel_allows(tag, limits):
    found = load_catalog().manylinux.tag_limits(tag)
    assert [found[kind] for kind in ("GLIBC", "GLIBCXX", "CXXABI")] == limits.split()
