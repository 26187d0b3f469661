"""Keeping the errors of operations that will not run, because only their result's shape, or nothing, is used.

An operation that runs tests its own operands, at no cost. One that does not leaves checks on their sizes in its place.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Graph, Node, Region, TensorType
from py2onnx.ir.liveness import computed_nodes
from py2onnx.ops import Builder, Tensor, Trait
from py2onnx.ops.sizes import compute

_MISMATCH = "the shapes of the operands do not fit this operation"


def keep_errors(graph: Graph, operations: Iterable[Sequence[Node]]) -> None:
    """`graph` is as the parser left it, and `operations` are the nodes of each of its calls to a library.

    A definition may build more than a call needs, so a call counts as running if any node of it that can fail does.
    """
    computed, dropped = computed_nodes(graph), set[Node]()
    for nodes in operations:
        fallible = [node for node in nodes if not (node.regions or node.failure) and op.may_raise(node) is ValueError]
        if computed.isdisjoint(fallible):
            dropped.update(fallible)
    if dropped:
        with Builder(graph.body).active():
            _add_checks(graph.body, dropped)


def _add_checks(region: Region, dropped: set[Node]) -> None:
    nodes, region.nodes = region.nodes, []
    with op.current().inside(region):
        for node in nodes:
            region.nodes.append(node)
            for inner in node.regions:
                _add_checks(inner, dropped)
            if node in dropped:
                op.current().location = node.location
                try:
                    op.check(functools.reduce(op.And, _requirements(node), op.tensor(True)), ValueError, _MISMATCH)
                except Raised:
                    op.fail(ValueError, _MISMATCH)


def _requirements(node: Node) -> Iterator[Tensor]:
    """What must hold for `node` to succeed."""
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
        case "ArgMax" | "ArgMin":
            yield op.greater(xs[0].size_of(attributes["axis"]), 0)
        case "BatchNormalization":
            yield op.equal(xs[0].size_of(1), xs[1].size)
        case "Conv" | "MaxPool" | "AveragePool":
            if node.op == "Conv":
                yield op.equal(xs[0].size_of(1), xs[1].size_of(1) * attributes.get("group", 1))
            yield from (compute(size) > 0 for size in Tensor(node.outputs[0]).dims[2:])
        case _:
            yield _has_run(node)


def _broadcast(*shapes: Sequence[int | Tensor]) -> Iterator[Tensor]:
    for first, second in itertools.combinations(shapes, 2):
        for a, b in zip(reversed(first), reversed(second)):
            yield op.equal(a, b) | op.equal(a, 1) | op.equal(b, 1)


def _reshapes(total: int | Tensor, shape: Tensor) -> Tensor:
    unknown = op.ReduceSum(op.Cast(shape < 0, np.int64), keepdims=0)
    given = op.ReduceProd(op.Where(shape < 0, 1, shape), keepdims=0)
    divides = (given > 0) & op.equal(total % op.maximum(given, 1), 0)
    return (op.equal(unknown, 0) & op.equal(given, total)) | (op.equal(unknown, 1) & divides)


def _has_run(node: Node) -> Tensor:
    """True, but known only once `node` has run: for the rarer operators, which are left to test their own operands."""
    output = node.outputs[0]
    if not isinstance(output.type, TensorType):
        return op.SequenceLength(output) < op.INT64_MAX
    first = op.Cast(op.Reshape(output, [-1])[:1], bool)
    return op.ReduceSum(op.Cast(first, np.float32), keepdims=0) < 2
