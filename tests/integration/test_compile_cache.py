"""A wrong object from the cache is the worst fault there is, and ccache's default for nvcc."""

import hashlib
import shutil
import zipfile

import pytest

from helpers import ROOT, build, scripted, write

FILES = {
    "kernel.cu": """
        #include "shared.h"
        #include <found.h>
        #ifndef __CUDA_ARCH__
        #include "host.h"
        extern "C" int host() { return 100 + HOST + HOST_DEFINE; }
        #elif __CUDA_ARCH__ == 900
        #include "hopper.h"
        #endif
        #if __has_include("optional.h")
        extern "C" int optional() { return 1; }
        #endif
        __global__ void fill(int* out) {
          *out = SHARED + FOUND;
        #if __CUDA_ARCH__ == 900
          *out += 200 + HOPPER;
        #endif
        }
    """,
    "other.cpp": 'asm(".data\\n.globl blob\\nblob: .incbin \\"blob.bin\\"\\n.text");\n',
    "plain.cpp": "int plain() { return 1; }",
    "blob.bin": "1",
    "shared.h": "#define SHARED 1",
    "host.h": "#define HOST 1",
    "hopper.h": "#define HOPPER 1",
    "early/.keep": "",
    "late/found.h": "#define FOUND 1",
}
SCRIPT = """
nvcc -Xcompiler -fPIC -DHOST_DEFINE=1 -Iearly -isystem late -MMD -c kernel.cu -o kernel.o
g++ -fPIC -c other.cpp -o other.o
g++ -fPIC -c plain.cpp -o plain.o
nvcc -shared kernel.o other.o plain.o -o scripted/libk.so
"""
RECIPE = '[matrix]\ntoolchain = "{}"\n[build]\narchs = ["80", "90"]'

EDITS = {
    "host-only code": ("kernel.cu", "100 +", "101 +"),
    "one architecture's branch": ("kernel.cu", "200 +", "201 +"),
    "a header": ("shared.h", "1", "2"),
    "a host-only header": ("host.h", "1", "2"),
    "one architecture's header": ("hopper.h", "1", "2"),
    "a system header": ("late/found.h", "1", "2"),
    "a define": ("build.sh", "HOST_DEFINE=1", "HOST_DEFINE=2"),
    "nvcc's environment": ("build.sh", "nvcc -X", "PTXAS_FLAGS=-O0 nvcc -X"),
    "an embedded file": ("blob.bin", "1", "2"),
    "a header that shadows another": ("early/found.h", "", "#define FOUND 9"),
    "a header that is asked for": ("optional.h", "", " "),
}


def compiled(folder, *options, env=None):
    """The library's hash, not the wheel's: that records the source, so any edit changes it."""
    run = build(folder, "--no-check", *options, env=env)
    with zipfile.ZipFile(run.artifact) as wheel:
        return hashlib.sha256(wheel.read("scripted/libk.so")).hexdigest(), run.job["compiles"]


@pytest.mark.parametrize(
    "toolchain", ["cuda13.0", pytest.param("cuda12.4", marks=pytest.mark.matrix)]
)
def test_every_kind_of_edit_changes_the_result(tmp_path, toolchain):
    scripted(tmp_path, SCRIPT, RECIPE.format(toolchain), FILES)
    seen = {compiled(tmp_path)[0]}
    for what, (name, old, new) in EDITS.items():
        path = tmp_path / name
        path.write_text(path.read_text().replace(old, new) if old else new)
        library, compiles = compiled(tmp_path)
        assert library not in seen, what
        seen.add(library)
        if old:
            assert compiles["hits"] >= 1, what

    write(tmp_path, {"notes.txt": "changes the job, but no object"})
    warm, cold = compiled(tmp_path), compiled(tmp_path, "--no-cache")
    assert warm[1]["hits"] >= 2
    assert cold[1] == {"hits": 0, "misses": 3}
    assert warm[0] == cold[0] == library


def test_a_file_that_was_tested_for_is_seen_and_cubakes_code_changes_no_byte(tmp_path):
    source = f"""
        /* {tmp_path} */
        #if __has_include("../settings.txt")
        int configured;
        #endif
    """
    script = "gcc -fPIC -I. -c src/a.c -o a.o && gcc -shared a.o -o scripted/libk.so"
    folder = scripted(tmp_path / "project", script, "", {"src/a.c": source})
    plain = compiled(folder)[0]
    assert compiled(write(folder, {"README": "Read me."})) == (plain, {"hits": 1, "misses": 0})
    configured = compiled(write(folder, {"settings.txt": ""}))[0]
    assert configured != plain

    shutil.copytree(ROOT / "builder/cubake", tmp_path / "edited/builder/cubake")
    (tmp_path / "edited/toolchains").symlink_to(ROOT / "toolchains")
    write(tmp_path, {"edited/builder/cubake/compile/added.py": "", "project/README": "Again."})
    edited = {"PYTHONPATH": str(tmp_path / "edited/builder")}
    assert compiled(folder, env=edited) == (configured, {"hits": 0, "misses": 1})
