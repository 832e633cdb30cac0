import os

import pytest

from cubake.compile.wrapper.probe import is_cacheable

CONFIG = {"shims": "/cubake/kit", "probes": {"fixed": ["/cubake/toolchain/"]}}


@pytest.mark.parametrize(
    ("args", "variables", "is_cached"),
    [
        (["-I/cubake/toolchain/include"], {}, True),
        (["-I/cubake/src"], {}, False),
        (["-include", "../../a.h"], {}, False),
        (["--include-directory/cubake/src"], {}, False),
        ([], {"INCLUDES": "-I/cubake/src"}, False),
        ([], {"COMPILER_PATH": "/cubake/src/bin"}, False),
        ([], {"CPATH": "/cubake/toolchain/../src"}, False),
    ],
)
def test_a_probe_that_could_read_the_projects_files_is_not_cached(
    monkeypatch, args, variables, is_cached
):
    monkeypatch.setattr(os, "environ", variables)
    assert is_cacheable(CONFIG, args) is is_cached
