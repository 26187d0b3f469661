"""The fastest form of a product with a vector, as `benchmarks/products.py` measures it.

The runtime's MatMul takes a vector on the right for a batch of dot products, and computes those term by term.
"""

from __future__ import annotations

import math

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, is_in_a_loop, is_positive
from py2onnx.ops import Tensor

_FEW = 128  # multiplications, which cost less than the nodes that another form adds


def in_fastest_form(call: Call) -> Tensor | None:
    if call.name != "MatMul" or call.dtype.kind != "f" or call[1].ndim != 1:
        return None
    a, b = call[0], call[1]
    if is_positive(_FEW + 1 - math.prod(a.dims)):
        return None
    if a.ndim > 1:
        return op.Squeeze(op.MatMul(a, op.Unsqueeze(b, [1])), [-1])
    if a.dims != b.dims:
        if is_in_a_loop():
            return None  # vectors are often short there
        b = op.Reshape(b, op.Shape(a))  # it fails where the product should; Mul would stretch a lone element
    return op.ReduceSum(a * b, [0], 0)
