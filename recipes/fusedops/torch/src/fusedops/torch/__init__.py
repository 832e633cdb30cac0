"""RMSNorm and SwiGLU for PyTorch."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# After torch, whose libraries it needs. The import registers torch.ops.fusedops.
from . import _ops  # noqa: F401

__all__ = ["rms_norm", "swiglu"]


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, with the mean over the last axis."""
    return torch.ops.fusedops.rms_norm(x, weight, eps)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """Return `silu(gate) * up` for two tensors of one shape."""
    return torch.ops.fusedops.swiglu(gate, up)


def _fake_forward(first: Tensor, *_: object) -> Tensor:
    return first.new_empty(first.shape)


def _fake_backward(_dy: Tensor, first: Tensor, second: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return first.new_empty(first.shape), second.new_empty(second.shape)


def _save_rms_norm(ctx: Any, inputs: tuple[Tensor, Tensor, float], output: Tensor) -> None:
    x, weight, ctx.eps = inputs
    ctx.save_for_backward(x, weight)


def _save_swiglu(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


@once_differentiable
def _rms_norm_backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, None]:
    dx, dweight = torch.ops.fusedops.rms_norm_backward(dy, *ctx.saved_tensors, ctx.eps)
    return dx, dweight, None


@once_differentiable
def _swiglu_backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
    return torch.ops.fusedops.swiglu_backward(dy, *ctx.saved_tensors)


for _name, _save, _backward in (
    ("fusedops::rms_norm", _save_rms_norm, _rms_norm_backward),
    ("fusedops::swiglu", _save_swiglu, _swiglu_backward),
):
    torch.library.register_fake(_name, _fake_forward)
    torch.library.register_fake(f"{_name}_backward", _fake_backward)
    torch.library.register_autograd(_name, _backward, setup_context=_save)
