"""Infinite float64 numbers, for a runtime that turns them into the largest float32 as it reads inputs and constants."""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Graph, Value
from py2onnx.ir.editing import replace_reads
from py2onnx.ir.queries import needed_nodes, values_read
from py2onnx.ops import Builder, Tensor


def restore_infinities(graph: Graph, zero: Tensor) -> None:
    """Double them at run time: that makes the largest float32 infinite again, and does nothing to an infinity."""
    body = graph.body
    with Builder(body).active():
        for node in body.walk():
            if node.op == "ConstantOfShape" and _has_infinities(node.attributes["value"]):
                fill = op.tensor(node.attributes.pop("value").reshape(()))
                node.op, node.inputs = "Expand", [fill.value, *node.inputs]
        stored = [x for x in values_read(body) if x.region is None and _has_infinities(_data(x))]
        restored = {x: _input(Tensor(x)).value for x in body.parameters if x.type.dtype == np.float64}
        if stored and body.parameters:
            two = op.Cast(zero + 2, np.float64)
            restored |= {x: op.Mul(x, op.Where(np.isinf(_data(x)), two, 1.0)).value for x in stored}
    first = dict.fromkeys(needed_nodes(body, restored.values()))
    body.nodes = [node for node in body.nodes if node not in first]
    replace_reads(body, restored)
    body.nodes[:0] = first


def _data(x: Value) -> np.ndarray:
    return np.asarray(x.weight if x.const is None else x.const)


def _has_infinities(array: np.ndarray) -> bool:
    return array.dtype == np.float64 and bool(np.isinf(array).any())


def _input(x: Tensor) -> Tensor:
    return x * op.Where(abs(x) < math.inf, op.tensor(1, x.dtype), 2)
