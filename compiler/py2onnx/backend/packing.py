"""Letting the runtime pack the matrices that a loop multiplies by."""

from __future__ import annotations

import numpy as np

from py2onnx.ir import Node, Region, TensorType, Value

_LEAST_PACKED = 128 * 128  # elements; a smaller matrix stays in the cache


def bring_weights_near(region: Region, depth: int = 0, is_repeated: bool = False) -> None:
    """MatMul(x, W) -> MatMul(x, Reshape(W)), deep inside a loop.

    The runtime packs a matrix for its kernel, which halves the time of a product with few rows, only if the matrix is
    stored at most one region further out. It folds the `Reshape` as it loads the model, and so has a copy right there.
    """
    nodes, region.nodes = region.nodes, []
    near: dict[Value, Value] = {}
    for node in nodes:
        for inner in node.regions:
            bring_weights_near(inner, depth + 1, is_repeated or node.op == "Loop")
        matrix = node.inputs[1] if depth > 1 and is_repeated and node.op in ("MatMul", "Gemm") else None
        if matrix is not None and matrix.region is None and _is_worth_packing(matrix):
            if matrix not in near:
                shape = np.array(matrix.type.shape, np.int64)
                near[matrix], operand = Value(matrix.type), Value(TensorType(shape.dtype, (2,)), const=shape)
                region.add(Node("Reshape", [matrix, operand], [near[matrix]], location=node.location))
            node.inputs[1] = near[matrix]
        region.nodes.append(node)


def _is_worth_packing(matrix: Value) -> bool:
    data = matrix.const if matrix.weight is None else matrix.weight
    return data is not None and data.ndim == 2 and data.dtype == np.float32 and data.size >= _LEAST_PACKED
