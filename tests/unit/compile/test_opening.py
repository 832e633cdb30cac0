import pytest

from cubake.compile.opening import plain_opening

MINIMUM = "cmake_minimum_required(VERSION 3.20...4.0)"


@pytest.mark.parametrize(
    ("rest", "languages"),
    [
        ("project(a)", ""),
        ("# set(X 1)\nPROJECT (a CXX CUDA)\nset(X 1)", " CXX CUDA"),
        ('project("a b" VERSION 1.0 DESCRIPTION "C (and) CUDA"\n LANGUAGES C)', " LANGUAGES C"),
        ('project(C LANGUAGES HIP HOMEPAGE_URL "https://example.org/#a")', " LANGUAGES HIP"),
    ],
)
def test_only_policies_and_languages_are_kept(rest, languages):
    opening = plain_opening(f"# cmake_policy(VERSION 2.8)\n{MINIMUM}\n{rest}")
    assert opening == f"{MINIMUM}\nproject(cubake_opening{languages})\n"


@pytest.mark.parametrize(
    "rest",
    [
        "set(CMAKE_CXX_FLAGS -m32)\nproject(a)",
        "include(flags.cmake)\nproject(a)",
        "project(${NAME})",
        'project(a LANGUAGES "${WHICH}")',
        "#[[ a comment ]] set(X 1)\nproject(a)",
        "#[[\nproject(a)\n]]",
        "#" * 10**5,
        "project(" + "a" * 10**5,
    ],
    ids=lambda rest: rest[:30],
)
def test_anything_else_before_the_languages_rules_reuse_out(rest):
    assert plain_opening(f"{MINIMUM}\n{rest}") is None
