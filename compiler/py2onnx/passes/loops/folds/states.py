"""What the kinds of folds share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.premises import Unsuitable
from py2onnx.passes.loops.speculation import Straight
from py2onnx.passes.loops.traversal import dependents

COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")


@dataclass(eq=False)
class State:
    """A trip finds in `parameter` the `result` of the trip before, or of the one `lag` trips before."""

    parameter: Value
    result: Value
    lag: Tensor | None = None


class Fold(Protocol):
    is_plain: bool  # whether `vectorising` can do it too, which needs no fallback

    @property
    def states(self) -> Sequence[State]: ...

    @property
    def inputs(self) -> Sequence[Value]:
        """The values that it needs for all trips."""

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        """Turn the first `values` of its states into the last, and tell whether they are right."""


class Search:
    """The states that are still `open`, and the values that are `waiting` for them."""

    def __init__(self, code: Straight, open_: Sequence[State], wanted: Sequence[Value]) -> None:
        self.code, self.open, self.wanted = code, open_, wanted
        self.waiting = self.following(open_)

    def following(self, states: Sequence[State]) -> set[Value]:
        return dependents(self.code.region, [state.parameter for state in states])


def as_a_choice(x: Value, waiting: set[Value]) -> Sequence[Value]:
    """`(test, a, b)`, such that `x` is `a if test else b`. If it can be, the test is not `waiting`."""
    node = made_by(x, "Where", "And", "Or") or give_up()
    if node.op == "Where":
        return operands(node)
    test, other = sorted(operands(node), key=lambda each: each in waiting)
    return (test, other, op.tensor(False).value) if node.op == "And" else (test, op.tensor(True).value, other)


def give_up() -> Any:
    raise Unsuitable
