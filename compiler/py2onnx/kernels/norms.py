"""Norms of vectors and matrices. Each keeps the axes that it reduces."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from py2onnx import ops as op
from py2onnx.kernels import decompositions
from py2onnx.kernels.matrices import in_float64
from py2onnx.ops import Tensor

MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def of_vectors(x: Tensor, order: float, axes: Sequence[int]) -> Tensor:
    x = abs(x) if x.dtype.kind == "c" else x
    if order == 2:
        return op.ReduceL2(x, axes)
    if order == 1:
        return op.ReduceL1(x, axes)
    if order == math.inf:
        return op.Max(op.ReduceMax(abs(x), axes), 0)
    if order == -math.inf:
        return op.ReduceMin(abs(x), axes)
    if order == 0:
        return op.ReduceSum(op.Cast(op.Cast(x, bool), x.dtype), axes)
    return op.ReduceSum(abs(x) ** float(order), axes) ** (1 / float(order))


def of_matrices(
    x: Tensor,
    order: float | str,
    rows: int,
    columns: int,
    singular_values: Callable[[Tensor], Tensor] = decompositions.singular_values,
) -> Tensor:
    """`order` is one of `MATRIX_ORDERS`."""
    if order == "fro":
        return of_vectors(x, 2, (rows, columns))
    if not isinstance(order, str) and abs(order) != 2:
        summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
        return of_vectors(of_vectors(x, 1, [summed]), order * math.inf, [compared])
    matrices = op.Transpose(x, [*(axis for axis in range(x.ndim) if axis not in (rows, columns)), rows, columns])
    result = of_vectors(singular_values(in_float64(matrices)), 1 if isinstance(order, str) else order * math.inf, [-1])
    return op.Cast(op.Unsqueeze(op.Squeeze(result, [-1]), sorted((rows, columns))), x.dtype)
