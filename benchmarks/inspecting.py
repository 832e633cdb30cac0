"""`cubake inspect` on torch's wheel, against `unzip -t`, which only decompresses it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3


def measure(command: list[str]) -> tuple[float, int]:
    """Seconds, and peak memory in MB."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss // 1024


def download(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/pip", "download", "--quiet", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "-d", folder, "torch==2.14.1"], check=True)
    return next(folder.glob("*.whl"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        wheel = str(sys.argv[1] if sys.argv[1:] else download(Path(folder)))
        commands = {
            "unzip -t": ["unzip", "-tq", wheel],
            "cubake inspect": [sys.executable, "-m", "cubake", "inspect", "--json", wheel],
        }
        runs = [{name: measure(command) for name, command in commands.items()} for _ in range(RUNS)]
    seconds = {name: statistics.median(run[name][0] for run in runs) for name in commands}
    for name, median in seconds.items():
        memory = max(run[name][1] for run in runs)
        print(f"{name:15} {median:5.1f} s  {median / seconds['unzip -t']:.2f}x  {memory} MB")


if __name__ == "__main__":
    main()
