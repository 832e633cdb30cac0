"""Run a transformer's feed-forward blocks, and save what the next stage judges."""

import numpy as np
from frameworks import ops, to_device, to_numpy

LAYERS, TOKENS, WIDTH, HIDDEN = 4, 128, 256, 704

rng = np.random.default_rng(0)
arrays = {
    "x": rng.normal(size=(TOKENS, WIDTH)),
    "norm": rng.normal(1, 0.1, (LAYERS, WIDTH)),
    "gate": rng.normal(0, WIDTH**-0.5, (LAYERS, WIDTH, HIDDEN)),
    "up": rng.normal(0, WIDTH**-0.5, (LAYERS, WIDTH, HIDDEN)),
    "down": rng.normal(0, HIDDEN**-0.5, (LAYERS, HIDDEN, WIDTH)),
}
arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
x, norm, gate, up, down = map(to_device, arrays.values())
for layer in range(LAYERS):
    h = ops.rms_norm(x, norm[layer])
    x = x + ops.swiglu(h @ gate[layer], h @ up[layer]) @ down[layer]
y = to_numpy(x)
assert y.shape == (TOKENS, WIDTH) and np.isfinite(y).all()
np.savez("model.npz", y=y, **arrays)
