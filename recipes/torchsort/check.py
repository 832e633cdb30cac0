"""With little regularisation, a soft sort is a sort."""

import torch
import torchsort

for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
    values = torch.tensor([[8.0, 0.0, 5.0, 3.0, -2.0], [1.0, 9.0, 4.0, 7.0, 2.0]], device=device)
    ordered = torchsort.soft_sort(values, regularization_strength=0.01)
    ranks = torchsort.soft_rank(values, regularization_strength=0.01)
    torch.testing.assert_close(ordered, values.sort().values, atol=1e-3, rtol=0)
    torch.testing.assert_close(ranks, values.argsort().argsort() + 1.0, atol=1e-3, rtol=0)
    print(f"sorted on {device}")
