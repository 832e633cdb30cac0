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
    request = {"threads": int(wanted), "name": os.environ.get("CUBAKE_COMPILE", "")}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(config["socket"])
        connection.sendall(json.dumps(request).encode() + b"\n")
        threads = int(connection.makefile().readline() or 1)
        if threads > 1:
            command += ["--threads", str(threads)]
        child = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE])
        _, ended, usage = os.wait4(child, 0)
        status = os.waitstatus_to_exitcode(ended)
        if status == 0:
            # The largest process below it, which is what each of nvcc's threads may take.
            connection.sendall(b"%d\n" % (usage.ru_maxrss * 1024))
            connection.recv(1)  # until it has been noted
    if status < 0:
        print(f"{os.path.basename(command[0])}: error: killed by signal {-status}", file=sys.stderr)
    sys.exit(status if status >= 0 else 128 - status)
