"""Norms, and what elimination gives: solutions, inverses, determinants and Cholesky's factor.

Like NumPy, these work in double precision whatever they are given.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elimination, matrices, norms
from py2onnx.kernels.axes import diagonals, every, moved
from py2onnx.libraries.numpy import reductions
from py2onnx.libraries.numpy.casting import DType, inexact
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.reductions import Axes
from py2onnx.ops import Tensor
from py2onnx.ops.core import real_dtype

Order = Any  # of a norm: None, a number or a string
_SlogdetResult = type(np.linalg.slogdet(np.eye(1)))


def result_dtype(*xs: Tensor) -> DType:
    if any(x.dtype == np.float16 for x in xs):
        raise Raised(TypeError("array type float16 is unsupported in linalg"))
    return np.result_type(*(inexact(x).dtype for x in xs))


def square(a: Tensor) -> Tensor:
    if a.ndim < 2:
        raise Raised(np.linalg.LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"))
    same = op.equal(a.size_of(-1), a.size_of(-2))
    op.check(same, np.linalg.LinAlgError, "Last 2 dimensions of the array must be square")
    return op.Cast(a, np.promote_types(a.dtype, np.float64))


def _solve(a: Tensor, b: Tensor) -> Tensor:
    count = a.size_of(-2)
    op.check(op.equal(b.size_of(-2), count), ValueError, "solve: the matrix and the right-hand side do not match")
    solution, pivots = elimination.solve(*op.promote(a, b))
    op.check(every(pivots), np.linalg.LinAlgError, "Singular matrix")
    return solution


@library.define(np.linalg.solve, on_known="call")
def _solve_system(a: Tensor, b: Tensor) -> Tensor:
    solution = _solve(square(a), b[:, None])[..., 0] if b.ndim == 1 else _solve(square(a), b)
    return op.Cast(solution, result_dtype(a, b))


@library.define(np.linalg.inv, on_known="call")
def _inv(a: Tensor) -> Tensor:
    matrix, count = square(a), a.size_of(-2)
    return op.Cast(_solve(matrix, op.equal(diagonals(count, count), 0)), result_dtype(a))


@library.define(np.linalg.det, on_known="call")
def _det(a: Tensor) -> Tensor:
    sign, pivots = elimination.signed_pivots(square(a))
    return op.Cast(sign * reductions.product(pivots, -1), result_dtype(a))


@library.define(np.linalg.slogdet, on_known="call")
def _slogdet(a: Tensor) -> tuple[Tensor, ...]:
    sign, pivots = elimination.signed_pivots(square(a))
    parts = sign * reductions.product(op.Sign(pivots), -1), reductions.total(op.Log(abs(pivots)), -1)
    return tuple.__new__(_SlogdetResult, map(op.Cast, parts, (result_dtype(a), real_dtype(result_dtype(a)))))


@library.define(np.linalg.cholesky, on_known="call")
def _cholesky(a: Tensor, /, *, upper: bool = False) -> Tensor:
    matrix = moved(square(a), -1, -2) if upper else square(a)
    factor, pivots = elimination.cholesky(matrices.real_form(matrices.hermitian(matrix)) if a.is_complex else matrix)
    op.check(every(~(pivots <= 0)), np.linalg.LinAlgError, "Matrix is not positive definite")
    if a.is_complex:
        factor = op.conjugate(matrices.from_real_form(factor))
    return op.Cast(factor if upper else moved(factor, -1, -2), result_dtype(a))


@library.inline(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if n == 1:
        return a
    if n < 0:
        a = np.linalg.inv(a)
    result, rest = np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy(), abs(n)
    while rest:
        if rest % 2:
            result = result @ a
        a, rest = a @ a, rest // 2
    return result


def _vector_norm(x: Tensor, order: Order, axes: tuple[int, ...]) -> Tensor:
    if isinstance(order, str):
        raise Raised(ValueError(f"Invalid norm order '{order}' for vectors"))
    if order == -math.inf:
        return reductions.smallest(abs(x), axes, keepdims=True)
    return norms.of_vectors(x, 2 if order is None else order, axes)


def _matrix_norm(x: Tensor, order: Order, rows: int, columns: int) -> Tensor:
    order = "fro" if order in (None, "f") else order
    if order not in norms.MATRIX_ORDERS:
        raise Raised(ValueError("Invalid norm order for matrices."))
    if order in (2, -2, "nuc"):
        op.check(every(~op.IsNaN(x)), np.linalg.LinAlgError, "SVD did not converge")
    if order in (-1, -2, -math.inf):
        compared = {-1: [columns], -2: [rows, columns]}.get(order, [rows])
        op.check(op.greater(math.prod(map(x.size_of, compared)), 0), ValueError, "zero-size array has no minimum")
    return norms.of_matrices(x, order, rows, columns)


@library.define(np.linalg.norm)
def _norm(x: Tensor, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    axes = tuple(reductions.axes_of(x, axis))
    if len(axes) == 1 or (axis is None and ord is None):
        result = _vector_norm(inexact(x), ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(inexact(x), ord, *axes)
    else:
        raise Raised(ValueError("Improper number of dimensions to norm."))
    return result if keepdims else op.Squeeze(result, axes)


@library.define(np.linalg.vector_norm)
def _norm_of_vectors(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False, ord: Order = 2) -> Tensor:
    axes = tuple(reductions.axes_of(x, axis))
    return op.Squeeze(_vector_norm(inexact(x), ord, axes), () if keepdims else axes)


@library.define(np.linalg.matrix_norm)
def _norm_of_matrices(x: Tensor, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    return _norm(x, ord, (-2, -1), keepdims)
