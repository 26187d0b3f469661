"""Makes the nodes that stand for Python's unbounded ints (`ops.integers`) true on 64 bits.

One whose range fits needs nothing. Nor does one of which only low bits are read, as in a hash under a mask. A remainder
of a sum of products is computed from residues. What is left fails the run if it overflows.
"""

from __future__ import annotations

from collections.abc import Callable

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region
from py2onnx.ir.liveness import prune
from py2onnx.ir.queries import operands
from py2onnx.ops.inserting import define
from py2onnx.ops.integers import EXACT
from py2onnx.passes.integers import guards, residues
from py2onnx.passes.integers.demand import needed_whole
from py2onnx.passes.integers.ranges import Ranges

__all__ = ["settle_integers"]


def settle_integers(graph: Graph) -> bool:
    """Mul(a, b, exact) -> Mul(a, b), and a check for overflow where one is needed"""
    prune(graph)
    if not any(EXACT in node.attributes or guards.is_overflow_check(node) for node in graph.body.walk()):
        return False
    ranges = Ranges(graph.body)

    def compute_exactly(node: Node) -> None:
        better = None
        if EXACT in node.attributes and node.op == "Mod":
            better = residues.remainder(node, ranges)
        elif EXACT in node.attributes and node.outputs[0].type.dtype == bool:
            better = guards.compare_with_float(node, ranges)
        if better is not None:
            define(node.outputs[0], better)
        elif not (guards.is_overflow_check(node) and ranges.is_true(operands(node)[0])):
            op.current().region.add(node)

    _rewrite(graph.body, compute_exactly)
    prune(graph)
    whole = needed_whole(graph.body, ranges)

    def guard(node: Node) -> None:
        op.current().region.add(node)
        if node in ranges.overflowing and node.outputs[0] in whole:
            guards.check_overflow(node, ranges)
        node.attributes.pop(EXACT, None)

    _rewrite(graph.body, guard)
    return True


def _rewrite(body: Region, emit: Callable[[Node], None]) -> None:
    """Let `emit` put each node, or what replaces it, back into its region."""
    builder = op.Builder(body)

    def visit(region: Region) -> None:
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            for inner in node.regions:
                visit(inner)
            builder.region, builder.location = region, node.location
            emit(node)

    with builder.active():
        visit(body)
