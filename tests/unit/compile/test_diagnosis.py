import pytest

from cubake.compile.diagnosis import first_error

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
