"""`scatter_max` is compiled code; `scatter_sum` would be torch's own."""

import torch
from torch_scatter import scatter_max

for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
    values = torch.tensor([2.0, 5.0, 1.0, 4.0], device=device)
    largest, where = scatter_max(values, torch.tensor([0, 0, 1, 1], device=device))
    assert (largest.tolist(), where.tolist()) == ([5.0, 4.0], [1, 3])
