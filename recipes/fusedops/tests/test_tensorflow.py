from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from fusedops.tensorflow import rms_norm, swiglu

# Otherwise a missing GPU kernel would silently run on the CPU.
tf.config.set_soft_device_placement(False)

needs_gpu = pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="no GPU")

TOLERANCE = {"float32": 1e-4, "bfloat16": 1e-2}
SHAPES = [(5,), (2, 3, 64), (37, 301), (0, 8), (4, 0)]


@pytest.fixture(params=["CPU", pytest.param("GPU", marks=needs_gpu)], autouse=True)
def device(request):
    with tf.device(f"/{request.param}:0"):
        yield


@pytest.fixture(params=TOLERANCE)
def random(request):
    rng = np.random.default_rng(0)
    dtype = tf.as_dtype(request.param).as_numpy_dtype
    return lambda shape: tf.constant(np.asarray(rng.normal(size=shape), dtype))


def reference_rms_norm(x, weight, eps=1e-6):
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, axis=-1, keepdims=True) + eps) * weight


def reference_swiglu(gate, up):
    return tf.nn.silu(gate) * up


def value_and_gradients(op, a, b, dy):
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        y = op(a, b)
    return y, *tape.gradient(y, [a, b], dy)


def assert_matches(op, reference, *tensors):
    actual = value_and_gradients(op, *tensors)
    with tf.device("/CPU:0"):
        expected = value_and_gradients(reference, *(tf.cast(t, tf.float32) for t in tensors))
    dtype = tensors[0].dtype
    tolerance = TOLERANCE[dtype.name]
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (dtype, want.shape)
        np.testing.assert_allclose(np.float32(got.numpy()), want.numpy(), tolerance, tolerance)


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
    ("op", "reference", "shape"),
    [(rms_norm, reference_rms_norm, (8,)), (swiglu, reference_swiglu, (3, 8))],
)
def test_graph(random, op, reference, shape):
    graph = tf.function(op, autograph=False)
    assert_matches(graph, reference, random((3, 8)), random(shape), random((3, 8)))


@pytest.mark.parametrize("op", [rms_norm, swiglu])
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (np.ones(4, np.float32), np.ones(3, np.float32), "shape"),
        (np.ones(4, np.float32), np.ones((1, 4), np.float32), "shape"),
        (np.ones((), np.float32), np.ones(1, np.float32), "shape"),
        (np.ones(4, np.float32), np.ones(4, tf.bfloat16.as_numpy_dtype), "expected to be a float"),
        (np.ones(4, np.float16), np.ones(4, np.float16), "allowed values"),
    ],
)
def test_bad_input(op, a, b, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        op(tf.constant(a), tf.constant(b))
