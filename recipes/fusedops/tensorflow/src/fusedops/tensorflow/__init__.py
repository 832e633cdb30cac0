"""RMSNorm and SwiGLU for TensorFlow."""

from pathlib import Path

import tensorflow as tf

__all__ = ["rms_norm", "swiglu"]

_ops = tf.load_op_library(str(Path(__file__).with_name("libfusedops.so")))


def rms_norm(x: tf.Tensor, weight: tf.Tensor, eps: float = 1e-6) -> tf.Tensor:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, with the mean over the last axis."""
    return _ops.fusedops_rms_norm(x, weight, eps=eps)


def swiglu(gate: tf.Tensor, up: tf.Tensor) -> tf.Tensor:
    """Return `silu(gate) * up` for two tensors of one shape."""
    return _ops.fusedops_swiglu(gate, up)


@tf.RegisterGradient("FusedopsRmsNorm")
def _rms_norm_backward(op: tf.Operation, dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return _ops.fusedops_rms_norm_backward(dy, *op.inputs, eps=op.get_attr("eps"))


@tf.RegisterGradient("FusedopsSwiglu")
def _swiglu_backward(op: tf.Operation, dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return _ops.fusedops_swiglu_backward(dy, *op.inputs)
