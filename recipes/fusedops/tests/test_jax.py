from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fusedops.jax import rms_norm, swiglu

needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="no GPU")

TOLERANCE = {"float32": 1e-4, "bfloat16": 1e-2}
SHAPES = [(5,), (2, 3, 64), (37, 301), (0, 8), (4, 0)]


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=needs_gpu)])
def device(request):
    return jax.devices(request.param)[0]


@pytest.fixture(params=TOLERANCE)
def random(request, device):
    rng = np.random.default_rng(0)
    dtype = jnp.dtype(request.param)
    return lambda shape: jax.device_put(np.asarray(rng.normal(size=shape), dtype), device)


def reference_rms_norm(x, weight, eps=1e-6):
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + eps) * weight


def reference_swiglu(gate, up):
    return jax.nn.silu(gate) * up


@partial(jax.jit, static_argnums=0)
def value_and_gradients(op, a, b, dy):
    y, pullback = jax.vjp(op, a, b)
    return y, *pullback(dy)


def assert_matches(op, reference, *arrays):
    actual = value_and_gradients(op, *arrays)
    expected = value_and_gradients(reference, *(np.asarray(a, np.float32) for a in arrays))
    dtype = arrays[0].dtype
    tolerance = TOLERANCE[dtype.name]
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (dtype, want.shape)
        np.testing.assert_allclose(np.asarray(got, np.float32), want, tolerance, tolerance)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rms_norm(random, shape):
    assert_matches(rms_norm, reference_rms_norm, random(shape), random(shape[-1:]), random(shape))


def test_eps(random):
    ops = partial(rms_norm, eps=0.5), partial(reference_rms_norm, eps=0.5)
    assert_matches(*ops, random((3, 8)), random(8), random((3, 8)))


@pytest.mark.parametrize("shape", [(), *SHAPES], ids=str)
def test_swiglu(random, shape):
    assert_matches(swiglu, reference_swiglu, random(shape), random(shape), random(shape))


@pytest.mark.parametrize(
    ("op", "reference"), [(rms_norm, reference_rms_norm), (swiglu, reference_swiglu)]
)
def test_vmap(random, op, reference):
    ops = jax.vmap(op, in_axes=(1, 0)), jax.vmap(reference, in_axes=(1, 0))
    assert_matches(*ops, random((8, 3)), random((3, 8)), random((3, 8)))


def test_grad_without_jit(device):
    x = jax.device_put(np.linspace(-2, 2, 8, dtype=np.float32), device)
    actual = jax.grad(lambda x: swiglu(rms_norm(x, x), x).sum())(x)
    expected = jax.grad(lambda x: reference_swiglu(reference_rms_norm(x, x), x).sum())(x)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("op", [rms_norm, swiglu])
@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (np.ones(4), np.ones(3), ValueError, "shape"),
        (np.ones(4), np.ones((1, 4)), ValueError, "shape"),
        (np.ones(()), np.ones(1), ValueError, "shape"),
        (np.ones(4), np.ones(4, jnp.bfloat16), TypeError, "same dtype"),
        (np.ones(4, np.float16), np.ones(4, np.float16), TypeError, "float32 or bfloat16"),
    ],
)
def test_bad_input(op, a, b, error, message):
    with pytest.raises(error, match=message):
        op(a, b)
