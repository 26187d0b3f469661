"""Building the graph again, node by node.

The builders fold constants, share common subexpressions and infer the types anew. `knowledge` adds what the enclosing
conditions say, `rules` the algebra, and `branches` and `loops` the canonical forms of control flow.
"""

from __future__ import annotations

from py2onnx.ir import Graph, Region
from py2onnx.ops import Builder
from py2onnx.ops.sizes import number, symbol_of
from py2onnx.passes.simplify.copier import Copier

__all__ = ["Copier", "simplify"]


def simplify(graph: Graph, algebra: bool = True, for_gradient: bool = True) -> bool:
    """Replace the body of `graph`, and tell whether another round is likely to find more."""
    old, graph.body = graph.body, Region()
    for value in reversed(old.parameters):
        for axis, size in [(None, number(value)), *reversed(list(enumerate(value.type.shape)))]:
            if (symbol := symbol_of(size)) is not None:
                symbol.origin = (value, axis)
    for value in old.parameters:
        graph.body.add_parameter(value)
    with Builder(graph.body).active():
        copier = Copier(algebra, for_gradient)
        graph.body.results = copier.inline(old)
    return copier.unsettled
