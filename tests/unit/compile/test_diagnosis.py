import pytest

from cubake.compile.diagnosis import advice, first_error

AFTER = """
ninja: build stopped: subcommand failed.
Traceback (most recent call last):
  File "setup.py", line 1
subprocess.CalledProcessError: Command '['ninja']' returned non-zero exit status 1.
"""


@pytest.mark.parametrize(
    "error",
    [
        'k.cu(3): error: identifier "x" is undefined',
        "a.cpp:3:10: fatal error: gone.h: No such file or directory",
        "nvcc fatal   : Unsupported gpu architecture 'compute_35'",
        "a.cpp:(.text+0x5): undefined reference to `f()'",
        "CMake Error at CMakeLists.txt:4 (find_package):",
        "ModuleNotFoundError: No module named 'numpy'",
        "make: *** No targets specified and no makefile found.  Stop.",
        "build.sh: line 1: cargo: command not found",
    ],
)
def test_the_first_real_error_is_found(error):
    before = "g++ -Werror -c error.cpp\na.cpp:1:1: warning: error_code is unused\nFAILED: a.o\n"
    assert first_error(f"{before}{error}\n    context{AFTER}") == f"{error}\n    context"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("fatal error: cublas_v2.h: No such file or directory", 'add "cublas" to build.libraries'),
        ("CUDA_curand_LIBRARY (ADVANCED)", 'add "curand" to build.libraries'),
        ("ModuleNotFoundError: No module named 'toml'", "the package of toml to build.pypi"),
        ("fatal: unable to access 'x': Could not resolve host: x", "tried to reach the network"),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_35'", "--force-archs"),
    ],
)
def test_known_failures_get_advice(output, expected):
    assert expected in advice(output)
