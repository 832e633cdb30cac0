from functools import partial

import pytest
import torch
from torch.nn import functional

from fusedops.torch import rms_norm, swiglu

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

TOLERANCE = {torch.float32: 1e-4, torch.bfloat16: 1e-2}
SHAPES = [(5,), (2, 3, 64), (37, 301), (0, 8), (4, 0)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=TOLERANCE, ids=str)
def random(request, device):
    torch.manual_seed(0)
    return lambda shape: torch.randn(shape, dtype=request.param, device=device)


def reference_rms_norm(x, weight, eps=1e-6):
    return functional.rms_norm(x, weight.shape, weight, eps)


def reference_swiglu(gate, up):
    return functional.silu(gate) * up


def value_and_gradients(op, a, b, dy):
    inputs = a.detach().requires_grad_(), b.detach().requires_grad_()
    y = op(*inputs)
    return y, *torch.autograd.grad(y, inputs, dy)


def assert_matches(op, reference, *tensors):
    actual = value_and_gradients(op, *tensors)
    expected = value_and_gradients(reference, *(tensor.cpu().float() for tensor in tensors))
    like = tensors[0]
    tolerance = TOLERANCE[like.dtype]
    for got, want in zip(actual, expected, strict=True):
        torch.testing.assert_close(got, want.to(like), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rms_norm(random, shape):
    assert_matches(rms_norm, reference_rms_norm, random(shape), random(shape[-1:]), random(shape))


def test_eps(random):
    ops = partial(rms_norm, eps=0.5), partial(reference_rms_norm, eps=0.5)
    assert_matches(*ops, random((3, 8)), random(8), random((3, 8)))


@pytest.mark.parametrize("shape", [(), *SHAPES], ids=str)
def test_swiglu(random, shape):
    assert_matches(swiglu, reference_swiglu, random(shape), random(shape), random(shape))


def test_swiglu_saturates(random):
    assert_matches(swiglu, reference_swiglu, 1000 * random(64), random(64), random(64))


def test_non_contiguous(random):
    x, dy = random((8, 6)).T, random(8).expand(6, 8)
    assert_matches(rms_norm, reference_rms_norm, x, random(16)[::2], dy)
    assert_matches(swiglu, reference_swiglu, x, random((6, 16))[:, 8:], dy)


@pytest.mark.parametrize(("op", "shape"), [(rms_norm, (8,)), (swiglu, (3, 8))])
def test_fake_kernels(op, shape):
    x, other = torch.empty(3, 8, device="meta"), torch.empty(shape, device="meta")
    assert [t.shape for t in value_and_gradients(op, x, other, x)] == [x.shape, x.shape, shape]


@pytest.mark.parametrize("op", [rms_norm, swiglu])
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (torch.ones(4), torch.ones(3), "shape"),
        (torch.ones(4), torch.ones(1, 4), "shape"),
        (torch.ones(()), torch.ones(1), "shape"),
        (torch.ones(4), torch.ones(4).bfloat16(), "same dtype"),
        (torch.ones(4).half(), torch.ones(4).half(), "float32 or bfloat16"),
    ],
)
def test_bad_input(device, op, a, b, message):
    with pytest.raises(RuntimeError, match=message):
        op(a.to(device), b.to(device))


@needs_gpu
@pytest.mark.parametrize("op", [rms_norm, swiglu])
def test_mixed_devices(op):
    with pytest.raises(RuntimeError, match="same device"):
        op(torch.ones(4, device="cuda"), torch.ones(4))
