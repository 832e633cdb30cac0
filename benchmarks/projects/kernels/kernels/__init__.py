import torch

from kernels import _C

__all__ = ["_C", "ops"]
ops = torch.ops.kernels
