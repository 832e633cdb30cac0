"""Report each op's time. It fails only if an op does."""

import timeit
from pathlib import Path

import numpy as np
from frameworks import ops, to_device, to_numpy

CALLS = 10

x = to_device(np.ones((1024, 1024), np.float32))
rows = ["| Op, 1024 by 1024 | Time |", "|---|---|"]
for op, second in ((ops.rms_norm, x[0]), (ops.swiglu, x)):

    def calls(op=op, second=second):
        to_numpy([op(x, second) for _ in range(CALLS)][-1])  # the copy waits for the device

    rows.append(f"| {op.__name__} | {min(timeit.repeat(calls, number=1)) / CALLS * 1e3:.2f} ms |")
Path("benchmarks.md").write_text("\n".join(rows) + "\n")
