"""LU, Cholesky, solves and products for batches of small matrices.

The last two axes of an array are a matrix, and the others are the batch. Results are float32 if
all inputs are, else float64. Inputs are never changed.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike, NDArray

from . import _core

__all__ = ["cholesky", "cholesky_solve", "gpu_count", "lu_factor", "lu_solve", "matmul", "solve"]

Array = NDArray[Any]
Device = Literal["cpu", "gpu"]


def gpu_count() -> int:
    """Return the number of GPUs: 0 where the driver is missing or too old."""
    return int(_core.gpu_count())


def lu_factor(a: ArrayLike, *, device: Device = "cpu") -> tuple[Array, Array]:
    """Return `lu`, which holds U and L without its unit diagonal, and `pivots`.

    Row `j` was swapped with row `pivots[..., j]`. A singular matrix raises `LinAlgError`.
    """
    (lu,) = _column_major(a)
    n = _order(lu)
    pivots = np.zeros(lu.shape[:-1], np.intc)
    info = np.zeros(lu.shape[:-2], np.intc)
    _call("getrf", device, lu, n, _transposed(lu), pivots, info)
    _refuse(info != 0, "is singular")
    return lu, pivots - 1


def lu_solve(lu: ArrayLike, pivots: ArrayLike, b: ArrayLike, *, device: Device = "cpu") -> Array:
    """Solve `a @ x = b`, given the results of `lu_factor(a)`."""
    lu, x = _column_major(lu, b)
    n = _order(lu)
    _check_operands(lu, x)
    pivots = np.asarray(pivots)
    if pivots.shape != lu.shape[:-1]:
        raise ValueError(f"batchla: pivots must have the shape {lu.shape[:-1]}, got {pivots.shape}")
    # The C routine uses them as indices, unchecked.
    if pivots.dtype.kind not in "iu" or ((pivots < 0) | (pivots >= n)).any():
        raise ValueError(f"batchla: pivots must be integers from 0 to {n - 1}")
    _refuse((lu.diagonal(0, -2, -1) == 0).any(-1), "is singular")
    pivots = pivots.astype(np.intc, order="C") + 1
    _call("getrs", device, lu, n, x.shape[-1], _transposed(lu), pivots, _transposed(x))
    return x


def solve(a: ArrayLike, b: ArrayLike, *, device: Device = "cpu") -> Array:
    """Solve `a @ x = b` by LU, for `a` of shape `(..., n, n)` and `b` of shape `(..., n, k)`."""
    a, b = _column_major(a, b)
    _order(a)
    _check_operands(a, b)
    return lu_solve(*lu_factor(a, device=device), b, device=device)


def cholesky(a: ArrayLike, *, device: Device = "cpu") -> Array:
    """Return the lower triangular L with `L @ L.T = a`, reading only the lower triangle of `a`.

    A matrix that is not positive definite raises `LinAlgError`.
    """
    (factor,) = _column_major(a)
    info = np.zeros(factor.shape[:-2], np.intc)
    _call("potrf", device, factor, _order(factor), _transposed(factor), info)
    _refuse(info != 0, "is not positive definite")
    return np.tril(factor)


def cholesky_solve(factor: ArrayLike, b: ArrayLike, *, device: Device = "cpu") -> Array:
    """Solve `a @ x = b`, given `factor = cholesky(a)`."""
    factor, x = _column_major(factor, b)
    n = _order(factor)
    _check_operands(factor, x)
    _refuse((factor.diagonal(0, -2, -1) == 0).any(-1), "is singular")
    _call("potrs", device, factor, n, x.shape[-1], _transposed(factor), _transposed(x))
    return x


def matmul(a: ArrayLike, b: ArrayLike, *, device: Device = "cpu") -> Array:
    """Return `a @ b`. On the GPU, cuBLAS computes it; ROCm has only the CPU path."""
    a, b = _column_major(a, b)
    _check_operands(a, b)
    m, k, n = *a.shape[-2:], b.shape[-1]
    product = np.zeros((*a.shape[:-2], n, m), a.dtype)
    _call("matmul", device, a, m, n, k, _transposed(a), _transposed(b), product)
    return _transposed(product)


def _transposed(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def _column_major(*values: ArrayLike) -> list[Array]:
    """Copies in one dtype, whose transposes are C-contiguous, as `_core` needs them."""
    arrays = [np.asarray(value) for value in values]
    for array in arrays:
        if not np.can_cast(array.dtype, np.float64):
            raise TypeError(f"batchla: expected real numbers of up to 64 bits, got {array.dtype}")
        if array.ndim < 2:
            raise ValueError(f"batchla: expected at least two axes, got the shape {array.shape}")
    dtype = np.float32 if all(array.dtype.type is np.float32 for array in arrays) else np.float64
    return [_transposed(_transposed(array).astype(dtype, order="C")) for array in arrays]


def _order(a: Array) -> int:
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"batchla: expected square matrices, got the shape {a.shape}")
    return int(a.shape[-1])


def _check_operands(a: Array, b: Array) -> None:
    if b.shape[:-1] != (*a.shape[:-2], a.shape[-1]):
        wanted = ", ".join(map(str, (*a.shape[:-2], a.shape[-1], "k")))
        raise ValueError(f"batchla: b must have the shape ({wanted}), got {b.shape}")


def _refuse(failed: ArrayLike, problem: str) -> None:
    if np.any(failed):
        index = np.argwhere(failed)[0].tolist()
        raise LinAlgError(f"batchla: the matrix {f'at {index} ' if index else ''}{problem}")


def _call(routine: str, device: Device, like: Array, *arguments: int | Array) -> None:
    """Call a C routine with the precision and the batch size of `like`."""
    if device not in ("cpu", "gpu"):
        raise ValueError(f"batchla: device must be 'cpu' or 'gpu', got {device!r}")
    if device == "gpu" and gpu_count() == 0:
        raise RuntimeError("batchla: there is no GPU, or its driver is too old; use device='cpu'")
    arguments = (*arguments, math.prod(like.shape[:-2]))
    if any(isinstance(size, int) and size >= 2**31 for size in arguments):
        raise ValueError("batchla: matrix and batch sizes must be below 2**31")
    precision = "s" if like.dtype == np.float32 else "d"
    getattr(_core, precision + routine)(device == "gpu", *arguments)
