"""Prints the architecture of each GPU that CUDA gives this process, in CUDA's own order."""

import ctypes
import sys

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def main() -> None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"the driver's library cannot be loaded: {error}")

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        if status := cuda[function](ctypes.byref(answer), *arguments):
            sys.exit(f"{function} failed with CUDA error {status}")
        return answer.value

    if status := cuda.cuInit(0):
        sys.exit(f"cuInit failed with CUDA error {status}")
    for ordinal in range(ask("cuDeviceGetCount")):
        device = ask("cuDeviceGet", ordinal)
        major, minor = (ask("cuDeviceGetAttribute", part, device) for part in (_MAJOR, _MINOR))
        print(f"sm_{major}{minor}")


if __name__ == "__main__":
    main()
