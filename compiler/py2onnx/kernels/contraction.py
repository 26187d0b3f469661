"""Sums of products over pairs of axes."""

from __future__ import annotations

import math

from py2onnx import ops as op
from py2onnx.ops import Tensor


def tensordot(a: Tensor, b: Tensor, left: list[int], right: list[int]) -> Tensor:
    """Summed over the axes `left` of `a` and `right` of `b`, whose sizes match in pairs."""
    rows, columns = [i for i in range(a.ndim) if i not in left], [j for j in range(b.ndim) if j not in right]

    def matrix(x: Tensor, first: list[int], second: list[int]) -> Tensor:
        sizes = [math.prod(x.size_of(axis) for axis in group) for group in (first, second)]
        return op.Reshape(op.Transpose(x, first + second), sizes)

    product = matrix(a, rows, left) @ matrix(b, right, columns)
    return op.Reshape(product, [*map(a.size_of, rows), *map(b.size_of, columns)])
