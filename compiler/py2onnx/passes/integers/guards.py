"""The run-time tests around an int that may be large.

They never compare a result with its operands: the builders reason about sizes as unbounded, and would fold that away.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import INT64_MAX, INT64_MIN, Tensor
from py2onnx.ops.integers import EXACT, IDEAL, check_width, fits, operation
from py2onnx.passes.integers.ranges import Ranges, Span

_EXACT_IN_A_FLOAT = 2**53


def is_overflow_check(node: Node) -> bool:
    return node.op == "Check" and node.failure is not None and node.failure.kind is OverflowError


def check_overflow(node: Node, ranges: Ranges) -> None:
    check_width(_fits(node, [ranges[x] for x in operands(node)]))


def _fits(node: Node, spans: list[Span]) -> Tensor:
    name, inputs, result = operation(node), list(map(Tensor, operands(node))), Tensor(node.outputs[0])
    unknown = [x for x in inputs if x.const is None]
    if name in IDEAL and len({x.value for x in unknown}) == 1 and (len(unknown) == 1 or name in ("Add", "Mul")):
        span = spans[inputs.index(unknown[0])]
        return _between(unknown[0], span, lambda n: IDEAL[name](*(n if x.const is None else int(x) for x in inputs)))
    a, b = inputs[0], inputs[-1]
    if name in ("Add", "Mul") and _depth(b) > _depth(a):  # so that what is computed from `b` can leave a loop
        a, b, spans = b, a, spans[::-1]
    match name:
        case "Add" if spans[1].low >= 0:
            return a <= INT64_MAX - b
        case "Add" if spans[0].low >= 0:
            return b <= INT64_MAX - a
        case "Sub" if spans[1].low >= 0:
            return a >= INT64_MIN + b
        case "Add":
            return (a ^ result) & (b ^ result) >= 0
        case "Sub":
            return (a ^ result) & (a ^ b) >= 0
        case "Mul" if spans[0].low >= 0 and spans[1].low >= 0:
            return a <= op.Div(INT64_MAX, op.Max(b, 1))
        case "Mul":
            estimate = a.astype(np.float64) * b.astype(np.float64)
        case "Pow":
            estimate = op.Pow(a.astype(np.float64), b.astype(np.float64))
        case "LEFT":
            estimate = a.astype(np.float64) * op.Pow(2.0, op.Min(b, 64).astype(np.float64))
        case "ReduceSum":
            estimate = op.ReduceSum(a.astype(np.float64), keepdims=0)
        case _:
            estimate = op.ReduceProd(a.astype(np.float64) * op.ReduceMin(a.astype(bool), keepdims=0), keepdims=0)
    return abs(estimate - result.astype(np.float64)) < 2.0**62  # a result that has wrapped is off by 2**64 or more


def _depth(x: Tensor) -> int:
    return -1 if x.value.region is None else x.value.region.depth


def _between(x: Tensor, span: Span, function: Callable[[int], int]) -> Tensor:
    """Whether `function(x)` fits. Where it does is an interval around zero, whose ends bisection finds."""

    def last_good(bad: int) -> int:
        good = 0 if fits(function(0)) else -1
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if fits(function(middle)) else (good, middle)
        return good

    low, high = last_good(INT64_MIN - 1), last_good(INT64_MAX + 1)
    return op.And(span.low >= low or x >= low, span.high <= high or x <= high)


def compare_with_float(node: Node, ranges: Ranges) -> Tensor | None:
    """Python compares an int with a float without rounding it. That matters only where rounding makes them equal."""
    position, floats = node.attributes[EXACT], list(map(Tensor, operands(node)))
    cast = made_by(floats[position].value, "Cast")
    if cast is None or ranges[operands(cast)[0]].magnitude <= _EXACT_IN_A_FLOAT:
        return None
    number, rounded = Tensor(operands(cast)[0]), floats[position]
    half = (rounded / 2).astype(np.int64)  # 2**63 itself has no int64
    lost = op.Where(abs(rounded) < _EXACT_IN_A_FLOAT, 0, number - half - half).astype(np.float64)
    gap = (rounded - floats[1 - position]) + lost
    result: Tensor = getattr(op, node.op)(*((gap, 0.0) if position == 0 else (0.0, gap)))
    return result
