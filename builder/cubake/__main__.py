"""The start and the end of the `cubake` process, where a quick build spends much of its time."""

import gc
import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    # SIGTERM is how CI cancels a job, and a script's background jobs start with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    # Or pydantic reads every installed package's entry points.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # noqa: TID251
    from cubake.cli.main import run

    code = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)  # all is on disk, and taking Python down is slow


if __name__ == "__main__":
    main()
