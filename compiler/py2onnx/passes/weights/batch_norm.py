"""Batch normalisation with stored statistics folds into the convolution before it."""

from __future__ import annotations

from collections import Counter

import numpy as np

from py2onnx.ir import Graph, Node, TensorType, Value
from py2onnx.ir.editing import replace_node
from py2onnx.ir.queries import made_by, operands, readers


def fold_batch_norms(graph: Graph) -> bool:
    """BatchNormalization(Conv(x, W, b)) -> Conv(x, W * scale, shift)"""
    norms = [node for node in graph.body.walk() if node.op == "BatchNormalization"]
    uses = readers(graph.body) if norms else {}
    sharing: Counter[int] = Counter()
    for value, found in uses.items():
        sharing[id(_data(value))] += len(found)
    groups: dict[tuple[int, ...], list[tuple[Node, Node]]] = {}  # one pair of layers may be called several times
    for norm in norms:
        x, *statistics = operands(norm)
        conv = made_by(x, "Conv", "ConvTranspose")
        if conv is not None and len(uses[x]) == 1 and x.type.dtype.itemsize >= 4:
            arrays = [_data(value) for value in (*operands(conv)[1:], *statistics)]
            if all(array is not None for array in arrays):
                key = (*map(id, arrays), hash((conv.op, conv.attributes["group"], norm.attributes["epsilon"])))
                groups.setdefault(key, []).append((conv, norm))
    folded = False
    for key, pairs in groups.items():
        if sharing[key[0]] == len(pairs):  # or the kernel would be stored twice
            parameters = _folded(*pairs[0])
            if not np.isfinite(np.asarray(parameters[1].weight)).all():  # an infinite scale does not distribute
                continue
            for conv, norm in pairs:
                conv.inputs[1:] = parameters
                replace_node(norm, conv.outputs[0])
            folded = True
    return folded


def _data(value: Value) -> np.ndarray | None:
    return None if value.region is not None else value.weight if value.const is None else value.const


def _folded(conv: Node, norm: Node) -> list[Value]:
    kernel, *bias = (np.asarray(_data(value)) for value in operands(conv)[1:])
    gamma, beta, mean, variance = (np.asarray(_data(value), np.float64) for value in operands(norm)[1:])
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + norm.attributes["epsilon"])
        shift = (beta + ((bias[0] if bias else 0) - mean) * scale).astype(kernel.dtype)
        factors = scale.astype(kernel.dtype)
        if conv.op == "Conv":
            factors = factors[:, None]
        else:  # its kernel is (input channels, output channels of the group, ...)
            groups = conv.attributes["group"]
            factors = np.repeat(factors.reshape(groups, -1), len(kernel) // groups, axis=0)
        scaled = kernel * factors.reshape(factors.shape + (1,) * (kernel.ndim - 2))
    names = (operands(conv)[1].name, operands(norm)[2].name)
    return [Value(TensorType(a.dtype, a.shape), name, weight=a) for a, name in zip((scaled, shift), names)]
