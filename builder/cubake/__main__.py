"""The entry point of the `cubake` command and of `python -m cubake`."""

import signal
import sys

from cubake.cli.main import run


def main() -> None:
    # SIGTERM is how CI cancels a job, and a script's background jobs start with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))  # noqa: TID251


if __name__ == "__main__":
    main()
