import pytest

from cubake.sources.patches import strip_depth
from helpers import write

HUNK = "@@ -0,0 +1 @@\n+x\n"


@pytest.mark.parametrize(
    ("header", "old", "new", "depth"),
    [
        ("a/pk/x.py b/pk/x.py", "a/pk/x.py", "b/pk/x.py", 1),
        ("a/new/x.py b/new/x.py", "/dev/null", "b/new/x.py", 1),
        ("i/pk/x.py w/pk/x.py", "i/pk/x.py", "w/pk/x.py", 1),
        ("pk/y.py pk/y.py", "/dev/null", "pk/y.py", 0),
        ("b/y.py b/y.py", "/dev/null", "b/y.py", 0),
        ("", "pk/x.py.orig", "pk/x.py", 0),
        ("", "/dev/null", "new/y.py", 0),
        ("", "/dev/null", "b/pk/y.py", 1),
        ("", "pk-1.0.orig/pk/x.py", "pk-1.0/pk/x.py", 1),
        ("", "pk-1.0/pk/x.py.orig", "pk-1.0/pk/x.py", 1),
        ("", "x.py", "x.py", 0),
    ],
)
def test_the_depth_comes_from_the_patchs_own_names(tmp_path, header, old, new, depth):
    write(tmp_path, {"pk/x.py": "", "x.py": ""})
    text = f"--- {old}\t2024-01-01\n+++ {new}\n{HUNK}"
    assert strip_depth(f"diff --git {header}\n{text}" if header else text, tmp_path) == depth
