"""A state that is a value of the trip before, or a total."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.folds.states import Fold, Search, State, give_up
from py2onnx.passes.loops.premises import Unsuitable, insist

_MOST_TERMS = 8  # that one trip adds to a total


@dataclass
class _Shift:
    states: tuple[State]
    inputs: tuple[Value]
    is_plain: bool = True

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        [state], results = self.states, batch.whole(self.inputs[0])
        _supply(batch, values, state, op.Concat([op.Unsqueeze(values[state], [0]), results], 0))
        return op.tensor(True)


@dataclass
class _Total:
    states: tuple[State]
    inputs: list[Value]  # what a trip adds, in order
    is_plain: bool

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        [state], count = self.states, len(self.inputs)
        first = op.Unsqueeze(values[state], [0])
        terms = [batch.aligned(x, first.ndim - 1) for x in self.inputs]
        terms = [op.Expand(x, [batch.count, *first.shape[1:]]) for x in terms]
        if count > 1:
            terms = [op.Concat([op.Unsqueeze(x, [1]) for x in terms], 1)]
            terms = [op.Reshape(terms[0], [batch.count * count, *first.shape[1:]])]
        _supply(batch, values, state, op.CumSum(op.Concat([first, *terms], 0))[::count])  # in Python's order
        return op.tensor(True)


def _supply(batch: Batch, values: dict[State, Tensor], state: State, sequence: Tensor) -> None:
    """`sequence` has the state before each trip, and after the last."""
    batch.stacks[state.parameter] = batch.shaped_like(sequence[:-1], state.parameter)
    values[state] = op.Gather(sequence, -1)


def shift(search: Search, state: State) -> Fold | None:
    is_shift = state.lag is None and state.result not in search.waiting and state.result.type == state.parameter.type
    return _Shift((state,), (state.result,)) if is_shift else None


def total(search: Search, state: State) -> Fold | None:
    dtype = state.parameter.type.dtype
    if state.lag is not None or dtype in ("bool", "float16"):
        return None
    nothing = op.tensor(-0.0 if dtype.kind == "f" else 0, dtype)

    @cache
    def terms(x: Value) -> list[Tensor]:
        if x is state.parameter:
            return []
        node = made_by(x, "Add", "Sub", "Where") if x in search.waiting else None
        first, *rest = operands(node) if node else give_up()
        if node and node.op == "Where":
            insist(first not in search.waiting)
            return [op.Where(first, *pair) for pair in zip_longest(*map(terms, rest), fillvalue=nothing)]
        total, term = (first, rest[0]) if first in search.waiting else (rest[0], first)
        insist(node and term not in search.waiting and (node.op == "Add" or total is first))
        negated = op.Neg(term) if dtype.kind == "f" else op.Sub(nothing, term)
        return [*terms(total), Tensor(term) if node and node.op == "Add" else negated]

    try:
        found = [term.value for term in terms(state.result)]
    except Unsuitable:
        return None
    is_plain = len(found) == 1 and not made_by(state.result, "Where")
    return _Total((state,), found, is_plain) if 0 < len(found) <= _MOST_TERMS else None
