from helpers import KERNEL, LOAD, build, scripted, without_user_namespaces

CUDA = '[matrix]\ntoolchain = "cuda13.0"\n[build]\narchs = ["80"]\n'
SCRIPT = """
nvcc -Xcompiler -fPIC -c k.cu -o k.o
nvcc -shared -cudart shared k.o -o scripted/libk.so
test -z "$SECRET"
"""


def test_a_build_sees_nothing_of_the_host(tmp_path):
    script = f"""
    test -z "$SECRET"
    test ! -e '{tmp_path}'
    test ! -e /usr/include
    python -c 'import os; assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"'
    test "$(grep -c : /proc/net/dev)" = 1
    if touch /cubake/toolchain/x || touch /cubake/venv/x; then exit 1; fi
    echo changed > pyproject.toml
    """
    run = build(scripted(tmp_path, script), env={"SECRET": "x"})
    assert run.job["sandbox"] is True
    assert "changed" not in (tmp_path / "pyproject.toml").read_text()


def test_the_fallback_warns_once_and_records_it(tmp_path):
    scripted(tmp_path, SCRIPT, CUDA, {"k.cu": KERNEL, "scripted/__init__.py": LOAD})
    run = build(tmp_path, prefix=without_user_namespaces(), env={"SECRET": "x"})
    assert run.stderr.count("warning: ") == 1
    assert "user namespaces are forbidden" in run.stderr
    assert (run.job["status"], run.job["sandbox"]) == ("built", False)
