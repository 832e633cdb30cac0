"""Runs a command and notes what it used.

A child's peak memory starts at its parent's, so the parent has to be as small as this.
"""

import os
import sys
import time

if __name__ == "__main__":
    note, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    with open(note, "w") as file:
        print(seconds, usage.ru_maxrss * 1024, file=file)
    sys.exit(abs(os.waitstatus_to_exitcode(status)))
