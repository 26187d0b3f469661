"""`abs(z) < 2` of a complex `z`, and the like, without the scaling that keeps `hypot` in range."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor

_MODERATE = 1e100  # squares that overflow or vanish lie on the same side of such a bound as the true length


def compare_unscaled(node: Node, length: Value, bound: Value) -> Tensor | None:
    """Less(hypot(a, b), 2) -> Less(Sqrt(a * a + b * b), 2)"""
    if bound.const is None or bound.type.rank or bound.type.dtype != "float64":
        return None
    if not 1 / _MODERATE < float(bound.const) < _MODERATE or not (sides := _sides(length)):
        return None
    a, b, infinite = sides
    result = Tensor(op.rebuild(node, [op.Sqrt(a * a + b * b).value, bound])[0])
    return result if node.op.startswith("Less") else op.Or(result, infinite)  # an infinity outweighs a NaN


def _sides(length: Value) -> tuple[Tensor, Tensor, Value] | None:
    """Of Where(IsInf(a) | IsInf(b), inf, Sqrt((a * s) ** 2 + (b * s) ** 2) / s), where `s` is 1 for moderate sides."""

    def parts(value: Value | None, name: str) -> list[Value]:
        node = made_by(value, name)
        return operands(node) if node else []

    def holds(value: Value, number: float) -> bool:
        return value.const is not None and not value.type.rank and float(value.const) == number

    try:
        infinite, infinity, quotient = parts(length, "Where")
        [a], [b] = (parts(test, "IsInf") for test in parts(infinite, "Or"))
        root, scale = parts(quotient, "Div")
        [total] = parts(root, "Sqrt")
        (x, same_x), (y, same_y) = (parts(square, "Mul") for square in parts(total, "Add"))
        is_large, _, rest = parts(scale, "Where")
        is_small, _, one = parts(rest, "Where")
        (larger, high), (same_larger, low) = parts(is_large, "Greater"), parts(is_small, "Less")
    except ValueError:
        return None
    is_scaled = (x, y, larger) == (same_x, same_y, same_larger) and parts(x, "Mul") + parts(y, "Mul") == [
        a,
        scale,
        b,
        scale,
    ]
    is_seldom = [parts(side, "Abs") for side in parts(larger, "Max")] == [[a], [b]] and holds(one, 1)
    matches = (
        is_scaled and is_seldom and holds(high, 2.0**500) and holds(low, 2.0**-500) and holds(infinity, float("inf"))
    )
    return (Tensor(a), Tensor(b), infinite) if matches else None
