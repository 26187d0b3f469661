"""The fastest form of a product with a vector, as `benchmarks/products.py` measures it.

The runtime's MatMul takes a vector on the right for a batch of dot products, and computes those term by term.
"""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, is_in_a_loop, is_positive
from py2onnx.ops import Tensor

_FEW = 128  # multiplications, which cost less than the nodes that another form adds
_CACHED = 3 << 20  # elements of float64
_HEIGHTS = range(8, 25)  # of a band; one must divide the rows, since cutting off the rest would copy the matrix


def in_fastest_form(call: Call) -> Tensor | None:
    if call.name != "MatMul" or call.dtype.kind != "f":
        return None
    a, b = call[0], call[1]
    if b.ndim != 1:
        is_wide = a.dtype == np.float64 and (a.ndim, b.ndim) == (1, 2)
        return _by_bands(call) if is_wide and not is_in_a_loop() else None
    if is_positive(_FEW + 1 - math.prod(a.dims)):
        return None
    if a.ndim > 1:
        return op.Squeeze(op.MatMul(a, op.Unsqueeze(b, [1])), [-1])
    if a.dims != b.dims:
        if is_in_a_loop():
            return None  # vectors are often short there
        b = op.Reshape(b, op.Shape(a))  # it fails where the product should; Mul would stretch a lone element
    return op.ReduceSum(a * b, [0], 0)


def _by_bands(call: Call) -> Tensor | None:
    """The float64 kernel walks down the columns of a matrix, which is slow once that has outgrown the cache."""
    v, matrix = call[0], call[1]
    if is_positive(_CACHED - math.prod(matrix.dims)):
        return None
    rows, columns = matrix.shape

    def banded() -> Tensor:
        heights = np.array(_HEIGHTS)
        height = op.ReduceMax(op.Where(op.Equal(op.Mod(rows, heights), 0), heights, 0), keepdims=0)

        def product() -> Tensor:
            bands = op.Div(rows, height)
            parts = op.Reshape(v, [bands, 1, height]) @ op.Reshape(matrix, [bands, height, columns])
            return op.ReduceSum(parts, [0, 1], 0)

        return op.tensor(op.cond(height > 0, product, lambda: call.native()[0]))

    return op.tensor(op.cond(op.tensor(matrix.size) >= _CACHED, banded, lambda: call.native()[0]))
