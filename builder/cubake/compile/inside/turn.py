"""Runs a compiler once the scheduler has a core and memory for it. A cache hit never gets here."""

import json
import os
import signal
import socket
import sys


def main() -> None:
    kit, *command = sys.argv[1:]
    with open(f"{kit}/wrapper.json") as file:
        config = json.load(file)
    if missed := os.environ.get("CUBAKE_MISSED"):
        open(missed, "w").close()
    wanted = os.environ.get("CUBAKE_THREADS", "1")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(config["socket"])
        connection.sendall(
            json.dumps({"threads": int(wanted) if wanted.isdigit() else 1}).encode() + b"\n"
        )
        threads = int(connection.makefile().readline() or 1)
        if threads > 1:
            command += ["--threads", str(threads)]
        child = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        print(f"{os.path.basename(command[0])}: error: killed by signal {-status}", file=sys.stderr)
    sys.exit(status if status >= 0 else 128 - status)
