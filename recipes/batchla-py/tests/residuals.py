"""Solve large batches, and hold each residual to what a stable method gives."""

import sys
from pathlib import Path

import batchla
import numpy as np

device = "gpu" if any(sys.argv[1:]) else "cpu"
rng = np.random.default_rng(0)
rows = ["| Size | Type | Worst residual, in machine epsilons |", "|---|---|---|"]
for n in (4, 16, 48):
    for dtype in (np.float32, np.float64):
        a, b = (rng.normal(size=(500, n, k)).astype(dtype) for k in (n, 1))
        x = batchla.solve(a, b, device=device).astype(np.float64)
        residual, *scales = (np.linalg.norm(m, axis=(1, 2)) for m in (a @ x - b, a, x))
        worst = (residual / np.prod(scales, axis=0)).max() / np.finfo(dtype).eps
        rows.append(f"| {n} | {dtype.__name__} | {worst:.2f} |")
        assert worst < n, rows[-1]
Path("residuals.md").write_text("\n".join(rows) + "\n")
