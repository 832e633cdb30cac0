"""Projects in a subfolder of their repository, and the reuse of `build.before`."""

import uuid
import zipfile

from helpers import build, commit, cubake, scripted, write

SCRIPT = "gcc -fPIC -I../../core -c a.c -o a.o\ngcc -shared a.o -o scripted/liba.so"


def monorepo(top, recipe=None):
    write(top, {"core/core.h": f"#define N 1 // {uuid.uuid4()}", "other/notes.txt": "one"})
    source = {"a.c": '#include "core.h"\nint n = N;'}
    folder = scripted(top / "bindings/python", SCRIPT, recipe, source)
    return folder, commit(top)


def test_an_edit_elsewhere_compiles_nothing_and_one_of_shared_code_does(tmp_path):
    monorepo(tmp_path)
    first = build(tmp_path, "bindings/python", "--no-check")
    assert first.job["compiles"]["misses"] == 1
    verified = cubake(tmp_path, "verify", first.artifact, "--source", "bindings/python")
    assert "identical" in verified.stderr
    write(tmp_path, {"other/notes.txt": "two", "other/new.h": ""})
    assert build(tmp_path, "bindings/python", "--no-check").job["compiles"]["misses"] == 0
    write(tmp_path, {"core/core.h": f"#define N 2 // {uuid.uuid4()}"})
    assert build(tmp_path, "bindings/python", "--no-check").job["compiles"]["misses"] == 1


def test_subdir_of_a_git_source_takes_patches_from_either_folder(tmp_path):
    _, rev = monorepo(tmp_path / "repository")
    patches = {
        "top.patch": "--- /dev/null\n+++ b/bindings/python/scripted/top.txt\n@@ -0,0 +1 @@\n+1\n",
        "own.patch": '--- a/a.c\n+++ b/a.c\n@@ -1,2 +1,3 @@\n #include "core.h"\n+int more;\n'
        " int n = N;\n\\ No newline at end of file\n",
    }
    recipe = f"""
    schema = 1
    [source]
    git = "{tmp_path}/repository"
    rev = "{rev}"
    subdir = "bindings/python"
    patches = ["top.patch", "own.patch"]
    """
    folder = write(tmp_path / "recipe", {"recipe.toml": recipe, **patches})
    with zipfile.ZipFile(build(folder, "--no-check").artifact) as wheel:
        assert b"more" in wheel.read("scripted/liba.so")
        assert wheel.read("scripted/top.txt") == b"1\n"


def test_before_runs_again_only_when_its_inputs_change(tmp_path):
    recipe = 'build.before = "cat /proc/sys/kernel/random/uuid > made"'
    scripted(tmp_path, "cp made scripted", recipe)

    def made(*options):
        with zipfile.ZipFile(build(tmp_path, "--no-check", *options).artifact) as wheel:
            return wheel.read("scripted/made")

    first = made()
    assert made("--set", "wheel.local=other") == first
    assert made("--set", "build.env.X=1") != first
