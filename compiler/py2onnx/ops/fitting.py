"""Checks on the sizes of a node's operands, for where the node itself will not test them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np

import py2onnx.ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Node, Region, TensorType
from py2onnx.ops.core import Tensor
from py2onnx.ops.sizes import compute
from py2onnx.ops.traits import Trait

MISMATCH = "the shapes of the operands do not fit this operation"


def tests_sizes(node: Node) -> bool:
    """Whether it may fail on the sizes of its operands, with nothing in the graph to say so."""
    return not (node.regions or node.failure) and op.may_raise(node) is ValueError


def add_checks(region: Region, chosen: Container[Node], otherwise: Callable[[Node], Tensor]) -> None:
    """Follow each `chosen` node with a check. `otherwise` gives the condition for the rarer operators."""
    nodes, region.nodes = region.nodes, []
    with op.current().inside(region):
        for node in nodes:
            region.nodes.append(node)
            for inner in node.regions:
                add_checks(inner, chosen, otherwise)
            if node in chosen:
                op.current().location = node.location
                try:
                    fits = functools.reduce(op.And, _requirements(node, otherwise), op.tensor(True))
                    op.check(fits, ValueError, MISMATCH)
                except Raised:
                    op.fail(ValueError, MISMATCH)


def _requirements(node: Node, otherwise: Callable[[Node], Tensor]) -> Iterator[Tensor]:
    xs = [Tensor(value) for value in node.inputs if value is not None and isinstance(value.type, TensorType)]
    attributes = node.attributes
    match node.op:
        case _ if op.has(node, Trait.BROADCASTS):
            yield from _broadcast(*(x.shape for x in xs))
        case "MatMul":
            a, b = xs
            yield op.equal(a.size_of(-1), b.size_of(max(b.ndim - 2, 0)))
            yield from _broadcast(a.shape[:-2], b.shape[:-2])
        case "Gemm":
            left, right = (x.shape[::-1] if attributes[flag] else x.shape for x, flag in zip(xs, ("transA", "transB")))
            yield op.equal(left[1], right[0])
            yield from _broadcast((left[0], right[1]), *(bias.shape for bias in xs[2:]))
        case "Concat":
            for x, axis in itertools.product(xs[1:], range(xs[0].ndim)):
                if axis != attributes["axis"]:
                    yield op.equal(x.size_of(axis), xs[0].size_of(axis))
        case "Reshape":
            yield _reshapes(xs[0].size, xs[1])
        case "Expand" | "ConstantOfShape" | "Tile":
            sizes = [xs[-1][axis] for axis in range(int(xs[-1].size))]
            yield from (size >= 0 for size in sizes)
            yield from _broadcast(xs[0].shape, sizes) if node.op == "Expand" else ()
        case "Squeeze" if xs[1].const is not None:
            yield from (op.equal(xs[0].size_of(int(axis)), 1) for axis in xs[1].const)
        case "Split":
            yield op.equal(op.ReduceSum(xs[1], keepdims=0), xs[0].size_of(attributes["axis"]))
            yield op.ReduceMin(xs[1] >= 0, keepdims=0)
        case "ArgMax" | "ArgMin":
            yield op.greater(xs[0].size_of(attributes["axis"]), 0)
        case "BatchNormalization":
            yield op.equal(xs[0].size_of(1), xs[1].size)
        case "LayerNormalization":
            yield from (op.equal(a, b) | op.equal(b, 1) for a, b in zip(xs[0].shape[::-1], xs[1].shape[::-1]))
        case "LSTM" | "GRU" | "RNN":
            yield op.equal(xs[0].size_of(-1), xs[1].size_of(-1))
            yield otherwise(node)
        case "Resize" | "GridSample" | "GlobalAveragePool" | "GlobalMaxPool":
            yield from (op.greater(size, 0) for size in xs[0].shape[2:])
            yield otherwise(node)
        case "Conv" | "ConvTranspose" | "MaxPool" | "AveragePool":
            yield from (op.greater(size, 0) for size in xs[0].shape[2:])
            if node.op == "Conv":
                yield op.equal(xs[0].size_of(1), xs[1].size_of(1) * attributes.get("group", 1))
            yield from (compute(size) > 0 for size in Tensor(node.outputs[0]).dims[2:])
        case _:
            yield otherwise(node)


def _broadcast(*shapes: Sequence[int | Tensor]) -> Iterator[Tensor]:
    for first, second in itertools.combinations(shapes, 2):
        for a, b in zip(reversed(first), reversed(second)):
            yield op.equal(a, b) | op.equal(a, 1) | op.equal(b, 1)


def _reshapes(total: int | Tensor, shape: Tensor) -> Tensor:
    unknown = op.ReduceSum(op.Cast(shape < 0, np.int64), keepdims=0)
    given = op.ReduceProd(op.Where(shape < 0, 1, shape), keepdims=0)
    divides = (given > 0) & op.equal(total % op.maximum(given, 1), 0)
    return (op.equal(unknown, 0) & op.equal(given, total)) | (op.equal(unknown, 1) & divides)
