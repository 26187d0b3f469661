"""Which small inexactness of a value the program's result could show, so that rules pay for exactness only there.

The need starts at the graph's outputs and at operators that magnify an error, and flows backwards through elementwise
arithmetic and movement. A matrix product, a normalisation or a squashing function stops it: there the error is one more
rounding. So the hidden layers of a network keep the runtime's fast kernels.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Flag, auto

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Trait


class Exposure(Flag):
    NONE = 0
    RANGE = auto()  # the caller sees the value, so `tanh` must stay within 1 and a probability above 0
    DIGITS = auto()  # a logarithm, a root, a division or a comparison magnifies its last digits
    ZERO_SIGN = auto()  # -0.0 and 0.0 lead to different results


_EVERYTHING = Exposure.RANGE | Exposure.DIGITS | Exposure.ZERO_SIGN
_PASSED_ON = {
    name: exposure
    for names, exposure in {
        "Cast Add Sub Mul Div Neg Min Max Clip Relu ReduceMax ReduceMin ReduceProd CumSum TopK": _EVERYTHING,
        "Abs ReduceSum ReduceMean MaxPool GlobalMaxPool": Exposure.RANGE | Exposure.DIGITS,
        "Asin Asinh Atan Atanh Ceil Erf Floor Mod Round Sin Sinh Sqrt Tan Tanh": Exposure.ZERO_SIGN,
    }.items()
    for name in names.split()
}
_MAGNIFYING = frozenset(
    "Acos Acosh ArgMax ArgMin Asin Atanh Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Log Round Sign "
    "Sqrt TopK".split()
)
_INVERTED_INPUT = {"Div": 1, "Pow": 0, "Reciprocal": 0}


def find_exposures(body: Region) -> dict[Value, Exposure]:
    """For the floats of a graph; a value that is missing has none."""
    sources: dict[Value, list[tuple[Value | None, Exposure]]] = defaultdict(list)
    pending: list[tuple[Value | None, Exposure]] = [(x, Exposure.RANGE | Exposure.ZERO_SIGN) for x in body.results]
    for node in body.walk():
        pending += _demands(node)
        for value, source in _handed_over(node):
            sources[value].append((source, _EVERYTHING))
        if passed := _EVERYTHING if op.has(node, Trait.MOVES) else _PASSED_ON.get(node.op):
            if node.op == "Add" and not all(map(may_be_negative_zero, operands(node))):  # then neither is the sum
                passed &= ~Exposure.ZERO_SIGN
            for output in node.outputs:
                sources[output] += [(x, passed) for x in node.inputs]
    found: dict[Value, Exposure] = {}
    while pending:
        reached, exposure = pending.pop()
        if reached is None or reached.type.dtype.kind != "f":
            continue
        known = found.get(reached, Exposure.NONE)
        if exposure & ~known:
            found[reached] = known | exposure
            pending += [(source, exposure & passed) for source, passed in sources.get(reached, ())]
    return found


def may_be_negative_zero(x: Value) -> bool:
    if x.type.dtype.kind != "f":
        return False
    if x.const is not None:
        return bool(np.signbit(x.const[x.const == 0]).any())
    is_a_square = (product := made_by(x, "Mul")) is not None and product.inputs[0] is product.inputs[1]
    return not is_a_square and not made_by(x, "Abs", "Exp", "Log", "Sigmoid", "Softmax")


def _demands(node: Node) -> list[tuple[Value | None, Exposure]]:
    if node.op in _INVERTED_INPUT:
        return [(node.inputs[_INVERTED_INPUT[node.op]], Exposure.DIGITS | Exposure.ZERO_SIGN)]
    truncates = node.op == "Cast" and node.outputs[0].type.dtype.kind != "f"
    return [(x, Exposure.DIGITS) for x in node.inputs] if truncates or node.op in _MAGNIFYING else []


def _handed_over(node: Node) -> Iterator[tuple[Value, Value | None]]:
    """Each value that a branch or a loop defines, with each value that it may be."""
    if node.op == "If":
        for branch in node.regions:
            yield from zip(node.outputs, branch.results)
    elif node.op == "Loop":
        [body] = node.regions
        for values in (node.outputs, body.parameters[1:]):
            yield from zip(values, node.inputs[2:])
            yield from zip(values, body.results[1:])
