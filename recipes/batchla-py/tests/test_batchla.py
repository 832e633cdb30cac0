"""batchla against NumPy, on the CPU and on the GPU if there is one."""

from pathlib import Path

import batchla
import numpy as np
import pytest
from numpy.linalg import LinAlgError

no_gpu = batchla.gpu_count() == 0
# 130 matrices need more than one block of threads, and leave the last one partly idle.
shapes = pytest.mark.parametrize(
    ("batch", "n"), [((), 4), ((5,), 1), ((2, 3), 17), ((130,), 6), ((0,), 3), ((2,), 0)]
)


@pytest.fixture(
    params=["cpu", pytest.param("gpu", marks=pytest.mark.skipif(no_gpu, reason="no GPU"))]
)
def device(request):
    return request.param


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def random(shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def orthogonal(batch, n, dtype):
    """Well conditioned, but with no dominant diagonal, so that rows have to be swapped."""
    return np.linalg.qr(random((*batch, n, n)))[0].astype(dtype)


def positive_definite(batch, n, dtype):
    a = random((*batch, n, n))
    return (a @ a.swapaxes(-1, -2) + n * np.eye(n)).astype(dtype)


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 500 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@shapes
def test_lu_factors_give_the_permuted_matrix(batch, n, dtype, device):
    a = random((*batch, n, n), dtype)
    lu, pivots = batchla.lu_factor(a, device=device)
    for index in np.ndindex(batch):
        for row, other in enumerate(pivots[index]):
            a[index][[row, other]] = a[index][[other, row]]
    lower = np.tril(lu, -1) + np.eye(n, dtype=dtype)
    assert (abs(lower) <= 1).all()
    assert_close(lower @ np.triu(lu), a)


@shapes
def test_solve(batch, n, dtype, device):
    a, b = orthogonal(batch, n, dtype), random((*batch, n, 3), dtype)
    assert_close(batchla.solve(a, b, device=device), np.linalg.solve(a, b))


@shapes
def test_cholesky_and_its_solve(batch, n, dtype, device):
    a, b = positive_definite(batch, n, dtype), random((*batch, n, 3), dtype)
    factor = batchla.cholesky(np.tril(a), device=device)
    assert_close(factor, np.linalg.cholesky(a))
    assert_close(batchla.cholesky_solve(factor, b, device=device), np.linalg.solve(a, b))


@shapes
def test_matmul(batch, n, dtype, device):
    if device == "gpu" and Path("/dev/kfd").exists():
        pytest.skip("on ROCm it has only the CPU path")
    a, b = random((*batch, 2, n), dtype), random((*batch, n, 5), dtype)
    assert_close(batchla.matmul(a, b, device=device), a @ b)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda a: a.swapaxes(-1, -2), lambda a: a[::-1], lambda a: a.astype(">f8")],
)
def test_any_layout_is_read_and_left_unchanged(layout, device):
    a, b = layout(orthogonal((3,), 4, np.float64)), layout(random((3, 4, 4)))
    before = a.copy(), b.copy()
    x = batchla.lu_solve(*batchla.lu_factor(a, device=device), b, device=device)
    assert_close(x, np.linalg.solve(*before))
    np.testing.assert_array_equal((a, b), before)


def test_integers_and_mixed_precisions_give_float64():
    assert_close(batchla.solve([[0, 2], [4, 0]], [[2], [2]]), np.array([[0.5], [1.0]]))
    assert batchla.solve(np.eye(2, dtype=np.float32), np.eye(2)).dtype == np.float64


def test_a_singular_matrix_is_named(device):
    with pytest.raises(LinAlgError, match=r"matrix at \[1\] is singular"):
        batchla.lu_factor([np.eye(2), [[1, 2], [2, 4]]], device=device)


@pytest.mark.parametrize("corner", [-1, 0, np.nan])
def test_a_matrix_that_is_not_positive_definite(corner, device):
    with pytest.raises(LinAlgError, match="the matrix is not positive definite"):
        batchla.cholesky([[1, 0], [0, corner]], device=device)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (batchla.lu_factor, [np.ones(3)], ValueError, "two axes"),
        (batchla.cholesky, [np.ones((2, 3))], ValueError, "square"),
        (batchla.cholesky, [np.eye(2, dtype=complex)], TypeError, "complex128"),
        (batchla.solve, [np.eye(2), np.ones((3, 1))], ValueError, r"shape \(2, k\)"),
        (batchla.matmul, [np.ones((4, 2, 3)), np.eye(3)], ValueError, r"shape \(4, 3, k\)"),
        (batchla.matmul, [np.ones((2**31, 0)), np.ones((0, 0))], ValueError, "below 2"),
        (batchla.lu_solve, [np.eye(2), [0], np.eye(2)], ValueError, "pivots must have the shape"),
        (batchla.lu_solve, [np.eye(2), [0, 2], np.eye(2)], ValueError, "from 0 to 1"),
        (batchla.lu_solve, [np.zeros((2, 2)), [0, 1], np.eye(2)], LinAlgError, "singular"),
        (batchla.cholesky_solve, [np.zeros((2, 2)), np.eye(2)], LinAlgError, "singular"),
    ],
)
def test_bad_input(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)


def test_bad_devices(monkeypatch):
    with pytest.raises(ValueError, match="'cpu' or 'gpu'"):
        batchla.cholesky(np.eye(2), device="tpu")
    monkeypatch.setattr(batchla, "gpu_count", lambda: 0)
    with pytest.raises(RuntimeError, match="no GPU"):
        batchla.cholesky(np.eye(2), device="gpu")
