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
    included = f"{missed}.headers"
    if follow := missed and "CUBAKE_DEVICE_HEADERS" in os.environ and "-MF" in command:
        os.environ |= {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": included}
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
    if follow and status == 0:
        _add_dependencies(command[command.index("-MF") + 1], included)
    if status < 0:
        print(f"{os.path.basename(command[0])}: error: killed by signal {-status}", file=sys.stderr)
    sys.exit(status if status >= 0 else 128 - status)


def _add_dependencies(rules: str, included: str) -> None:
    """clang's rule names the host pass's headers alone, and ccache would trust it."""
    with open(included, "rb") as file:
        headers = sorted({line.strip() for line in file} - {b""})
    os.unlink(included)
    with open(rules, "rb") as file:
        target, _, rest = file.read().partition(b": ")
    with open(rules, "wb") as file:
        file.write(b" ".join([target + b":", *(h.replace(b" ", b"\\ ") for h in headers), rest]))
