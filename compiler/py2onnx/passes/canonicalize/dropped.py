"""Keeping the errors of operations that will not run, because only their result's shape, or nothing, is used.

An operation that runs tests its own operands, at no cost. One that does not leaves checks on their sizes in its place.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, TensorType
from py2onnx.ir.liveness import computed_nodes
from py2onnx.ops import Builder, Tensor
from py2onnx.ops.fitting import add_checks, tests_sizes


def keep_errors(graph: Graph, operations: Iterable[Sequence[Node]]) -> None:
    """`graph` is as the parser left it, and `operations` are the nodes of each of its calls to a library.

    A definition may build more than a call needs, so a call counts as running if any node of it that can fail does.
    """
    computed, dropped = computed_nodes(graph), set[Node]()
    for nodes in operations:
        fallible = list(filter(tests_sizes, nodes))
        if computed.isdisjoint(fallible):
            dropped.update(fallible)
    if dropped:
        with Builder(graph.body).active():
            add_checks(graph.body, dropped, _has_run)


def _has_run(node: Node) -> Tensor:
    """True, but known only once `node` has run: for the rarer operators, which are left to test their own operands."""
    output = node.outputs[0]
    if not isinstance(output.type, TensorType):
        return op.SequenceLength(output) < op.INT64_MAX
    first = op.Cast(op.Reshape(output, [-1])[:1], bool)
    return op.ReduceSum(op.Cast(first, np.float32), keepdims=0) < 2
