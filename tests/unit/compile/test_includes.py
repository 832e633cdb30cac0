import shlex

import pytest

from cubake.compile.wrapper.includes import reachable_files
from helpers import write

STRINGIFY = "#define S(x) #x\n#define NAME(n) S(part_##n.cu)\n#include NAME(1)\n"


@pytest.fixture
def reachable(tmp_path, monkeypatch):
    monkeypatch.chdir(
        write(tmp_path, {"p/src/a.c": "", "p/inc/.keep": "", "build/.keep": ""}) / "p"
    )

    def reachable(flags=""):
        return reachable_files(
            "src/a.c",
            shlex.split(flags),
            locked=[f"{tmp_path}/toolchain/"],
            installed=[f"{tmp_path}/venv/"],
            project=[f"{tmp_path}/p/", f"{tmp_path}/build/"],
        )

    return reachable


@pytest.mark.parametrize(
    ("source", "flags", "new"),
    [
        ("", "-Iinc", "inc/bits/stdio.h"),
        ("", "-Iinc", "inc/vector"),
        ("", "-Xcompiler -fPIC,-Iinc", "inc/stdio.h"),
        ("", "-Wp,-I,inc", "inc/stdio.h"),
        ("", "-I. -I.hidden", ".hidden/stdio.h"),
        ("", "-I../venv", "../venv/stdio.h"),
        ("", "-include forced.cfg -Iinc", "forced.cfg"),
        ('#if __has_include("../config.h")', "", "config.h"),
        ('#include "kernel.cu"', "-Iinc", "src/kernel.cu"),
        ("  # /* */ include <table.txt>", "-Iinc", "inc/table.txt"),
        ('#if 0 || \\\n __has_include(".local/x.h")', "", "src/.local/x.h"),
        ('#elif __has_include("README")', "", "src/README"),
        ("#if __has_include(<CMakeFiles/made.h>)", "-I../build", "../build/CMakeFiles/made.h"),
        ('#embed "blob.bin"', "", "src/blob.bin"),
        ('#include "../far/away.c"', "", "far/asked.h"),
        ('#define FILE "../deep.x"\n#include "../far/away.c"', "", "deep.x"),
        ('#define HAS __has_include("../y.h")\n#include "../far/plain.c"', "", "y.h"),
        ("#include FILE", "-DFILE='\"given.x\"'", "src/given.x"),
        ('#define HAS(x) __has_include(x)\n#if HAS("../x.y")', "", "x.y"),
        ("#if __has_include(<link/x.h>)", "-Iinc", "far/x.h"),
        (STRINGIFY, "", "src/part_1.cu"),
    ],
)
def test_a_new_file_that_could_be_included_changes_the_key(reachable, tmp_path, source, flags, new):
    away = '#if __has_include("asked.h")\n#include FILE'
    project = write(tmp_path / "p", {"src/a.c": source, "far/away.c": away, "far/plain.c": ""})
    (project / "inc/link").symlink_to("../far")
    before = reachable(flags)
    write(project, {new: "int x;"})
    assert reachable(flags) != before


@pytest.mark.parametrize("source", ['#include "a.h"\n#define HEAD "../.git/HEAD"', STRINGIFY])
def test_a_file_that_cannot_matter_leaves_the_key_alone(reachable, tmp_path, source):
    project = write(tmp_path / "p", {"src/a.c": source + "\n#define F(o, d, a) o", "src/a.h": ""})
    flags = "-I. -I../build -I../toolchain"
    before = reachable(flags)
    names = ["README", "README.md", "src/other.cpp", ".git/HEAD", ".git/x.h", "../toolchain/x.h"]
    names += [f"../build/{n}" for n in ("a.o", "a.o.d", "x.a", ".ninja_log", "lib.linux-312/x.h")]
    write(project, dict.fromkeys(names, "text") | {"../build/program": "\0", "../build/opened": ""})
    assert reachable(flags) == before
