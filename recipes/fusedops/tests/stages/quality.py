"""Hold the model's output against the same model in float64."""

from pathlib import Path

import numpy as np

LIMIT = 5e-3  # a GPU may multiply matrices in TF32

saved = np.load("model.npz")
x, *weights = (saved[name].astype(np.float64) for name in ("x", "norm", "gate", "up", "down"))
for norm, gate, up, down in zip(*weights, strict=True):
    h = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * norm
    g = h @ gate
    x = x + (g / (1 + np.exp(-g)) * (h @ up)) @ down
error = np.linalg.norm(saved["y"] - x) / np.linalg.norm(x)
Path("quality.md").write_text(f"Relative error against float64: {error:.1e} (limit {LIMIT})\n")
assert error < LIMIT, error
