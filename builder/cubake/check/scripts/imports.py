"""Imports each module named, then makes sure that no CUDA library came from the machine."""

import importlib
import os
import re
import sys


def main() -> None:
    pattern, *modules = sys.argv[1:]
    for module in modules:
        print(f"import {module}", flush=True)
        importlib.import_module(module)
    # Without a sandbox, an installed toolkit would hide a missing dependency.
    with open("/proc/self/maps") as maps:
        loaded = {line.split(None, 5)[5].strip() for line in maps if " /" in line}
    prefix = os.path.realpath(sys.prefix) + "/"
    for path in sorted(loaded):
        if re.match(pattern, os.path.basename(path)) and not path.startswith(prefix):
            sys.exit(f"ImportError: {path} was loaded from this machine, not from a dependency")


if __name__ == "__main__":
    main()
