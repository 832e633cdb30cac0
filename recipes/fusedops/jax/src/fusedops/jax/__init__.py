"""RMSNorm and SwiGLU for JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from . import _ops

__all__ = ["rms_norm", "swiglu"]

_Pair = tuple[Array, Array]

for _name, _handlers in _ops.handlers.items():
    for _platform, _handler in _handlers.items():
        jax.ffi.register_ffi_target(_name, _handler, platform=_platform)


def rms_norm(x: ArrayLike, weight: ArrayLike, eps: float = 1e-6) -> Array:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, with the mean over the last axis.

    Under `jit`, `eps` must be static.
    """
    x, weight = _checked_arrays(x, weight, "x and weight")
    if x.ndim == 0 or weight.shape != x.shape[-1:]:
        raise ValueError(
            "fusedops: weight must have the shape of the last axis of x, "
            f"got {weight.shape} for {x.shape}"
        )
    return _rms_norm(x, weight, float(eps))


def swiglu(gate: ArrayLike, up: ArrayLike) -> Array:
    """Return `silu(gate) * up` for two arrays of one shape."""
    gate, up = _checked_arrays(gate, up, "gate and up")
    if gate.shape != up.shape:
        raise ValueError(
            f"fusedops: gate and up must have the same shape, got {gate.shape} and {up.shape}"
        )
    return _swiglu(gate, up)


def _checked_arrays(a: ArrayLike, b: ArrayLike, names: str) -> _Pair:
    a, b = jnp.asarray(a), jnp.asarray(b)
    if a.dtype != b.dtype:
        raise TypeError(f"fusedops: {names} must have the same dtype, got {a.dtype} and {b.dtype}")
    if a.dtype not in (jnp.float32, jnp.bfloat16):
        raise TypeError(f"fusedops: the dtype must be float32 or bfloat16, got {a.dtype}")
    return a, b


def _like(array: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _rms_norm(x: Array, weight: Array, eps: float) -> Array:
    # The kernels take one weight and give one weight gradient, so vmap has to loop.
    call = jax.ffi.ffi_call("fusedops_rms_norm", _like(x), vmap_method="sequential")
    return call(x, weight, eps=np.float32(eps))


def _rms_norm_forward(x: Array, weight: Array, eps: float) -> tuple[Array, _Pair]:
    return _rms_norm(x, weight, eps), (x, weight)


def _rms_norm_backward(eps: float, saved: _Pair, dy: Array) -> _Pair:
    x, weight = saved
    scratch = jax.ShapeDtypeStruct(x.shape[:-1], jnp.float32)
    results = _like(x), _like(weight), scratch
    call = jax.ffi.ffi_call("fusedops_rms_norm_backward", results, vmap_method="sequential")
    dx, dweight, _ = call(dy, x, weight, eps=np.float32(eps))
    return dx, dweight


@jax.custom_vjp
def _swiglu(gate: Array, up: Array) -> Array:
    return jax.ffi.ffi_call("fusedops_swiglu", _like(gate), vmap_method="broadcast_all")(gate, up)


def _swiglu_forward(gate: Array, up: Array) -> tuple[Array, _Pair]:
    return _swiglu(gate, up), (gate, up)


def _swiglu_backward(saved: _Pair, dy: Array) -> _Pair:
    gate, up = saved
    results = _like(gate), _like(up)
    call = jax.ffi.ffi_call("fusedops_swiglu_backward", results, vmap_method="broadcast_all")
    dgate, dup = call(dy, gate, up)
    return dgate, dup


_rms_norm.defvjp(_rms_norm_forward, _rms_norm_backward)
_swiglu.defvjp(_swiglu_forward, _swiglu_backward)
