"""A state that mixes sums, maxima and fresh starts. It is guessed by doubling, and the trips confirm the guess."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.folds.states import COMPARISONS, Fold, Search, State, as_a_choice
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Straight, are_identical

_MOST_REFINEMENTS = 6  # rounding may turn a near tie, and so the choices that follow it


@dataclass
class _Path:
    """If a trip `keeps` its state it adds the `terms`, in order. Otherwise it starts afresh."""

    keeps: Value
    terms: list[Value]

    @property
    def values(self) -> list[Value]:
        return [self.keeps, *self.terms]

    def added_in_order(self, batch: Batch, restarts: Tensor, result: Value) -> Tensor:
        """The states, rounded as Python's. One running sum gives all, if each restart first takes away its total."""
        fresh, zero, count = batch.whole(result), op.tensor(0, result.type.dtype), len(self.terms)
        is_finite = abs(fresh) < np.inf
        restarts = op.Or(restarts, op.Not(is_finite))
        starts = [op.Where(is_finite, fresh, zero), *[zero] * (count - 1)]
        terms = [op.Where(restarts, start, batch.aligned(x, 0)) for start, x in zip(starts, self.terms)]
        runs = op.CumSum(op.Cast(restarts, np.int64))
        totals = op.ScatterElements(
            op.Expand(zero, [batch.count + 1]), _in_turn([runs] * count), _in_turn(terms), 0, "add"
        )
        undone = op.Where(restarts, -op.GatherElements(totals, runs - 1), zero)
        sums = op.Reshape(op.CumSum(_in_turn([undone, *terms])), [batch.count, count + 1])
        return op.Where(restarts, fresh, op.Gather(sums, count, 1))


def _in_turn(vectors: list[Tensor]) -> Tensor:
    return op.Reshape(op.Concat([op.Unsqueeze(x, [1]) for x in vectors], 1), [-1]) if vectors[1:] else vectors[0]


@dataclass
class Mixture:
    """A trip turns `h` into `extreme(h + inputs[0], inputs[1])`. Two such steps make one of the same kind."""

    states: tuple[State]
    inputs: tuple[Value, Value]
    extreme: str
    code: Straight
    path: _Path | None  # for floats, which doubling adds in another order
    is_plain: bool = False

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        [state], extreme, (offset, bound) = self.states, getattr(op, self.extreme), self.inputs
        first, lag, trips = values[state], op.tensor(1) if state.lag is None else state.lag, op.arange(batch.count)
        is_first, earlier, offsets = trips < lag, op.Max(trips - lag, 0), batch.whole(offset)
        never = _never(self.extreme)
        bounds = extreme(op.Where(is_first, op.Cast(first, np.float64) + offsets, never), batch.whole(bound))
        only_bounds = offset.const == 0 and state.lag is None

        def double(_: Tensor, back: Tensor, bounds: Tensor, *offsets: Tensor) -> Any:
            joined = [op.GatherElements(x, back) + y for x in (bounds, *offsets) for y in offsets]
            reach, *joined = joined or [op.GatherElements(bounds, back)]
            return None, [op.GatherElements(back, back), extreme(bounds, reach), *joined], []

        rounds = op.Cast(op.Log(op.Cast(op.Div(batch.count, lag) + 1, np.float32)) * (1 / math.log(2)), np.int64) + 1
        start = [earlier, bounds] if only_bounds else [earlier, bounds, op.Where(is_first, never, offsets)]
        guess = op.Cast(op.loop(rounds, None, start, double)[0][1], state.parameter.type.dtype)

        def confirm(trial: Batch, guess: Tensor) -> Tensor:
            trial.stacks[state.parameter] = op.Where(is_first, first, op.GatherElements(guess, earlier))
            self.code.run(trial, [state.result])
            return op.ReduceMin(are_identical(guess, trial.whole(state.result)), keepdims=0)

        def refine(_: Tensor, guess: Tensor, __: Tensor) -> Any:
            assert self.path is not None
            confirm(trial := batch.nested(), guess)
            self.code.run(trial, self.path.values)
            exact = self.path.added_in_order(trial, op.Or(is_first, op.Not(trial.whole(self.path.keeps))), state.result)
            is_right = confirm(batch.nested(), exact)
            return op.Not(is_right), [exact, is_right], []

        if self.path is None:
            is_right = confirm(batch, guess)
        else:
            [guess, is_right], _ = op.loop(_MOST_REFINEMENTS, None, [guess, op.tensor(False)], refine)
            confirm(batch, guess)
        values[state] = op.Gather(guess, -1)
        return is_right


def _never(extreme: str) -> Tensor:
    return op.tensor(-np.inf if extreme == "Max" else np.inf, np.float64)


def mixture(search: Search, state: State) -> Fold | None:
    for extreme in () if state.parameter.type.rank else ("Max", "Min"):
        try:
            offset, bound = _steps(search, state, extreme)
        except Unsuitable:
            continue
        is_rounded = state.parameter.type.dtype.kind == "f" and state.lag is None
        path = _path(search, state) if is_rounded else None
        if path is None or state.parameter.type.dtype != np.float16:
            return Mixture((state,), (offset.value, bound.value), extreme, search.code, path)
    return None


def _path(search: Search, state: State) -> _Path | None:
    """None if no trip adds anything."""
    zero = op.tensor(0, state.parameter.type.dtype)

    @cache
    def follow(x: Value) -> tuple[Tensor, list[Tensor]]:
        if x is state.parameter or x not in search.waiting:
            return op.tensor(x is state.parameter), []
        assert x.node is not None
        if x.node.op in ("Add", "Sub"):
            inner, term = sorted(operands(x.node), key=lambda each: each not in search.waiting)
            keeps, terms = follow(inner)
            return keeps, [*terms, Tensor(term) if x.node.op == "Add" else op.Neg(term)]
        *tests, a, b = operands(x.node)
        test = Tensor(tests[0]) if tests else (op.Greater if x.node.op == "Max" else op.Less)(a, b)
        (first, left), (second, right) = follow(a), follow(b)
        if a not in search.waiting or b not in search.waiting:  # the terms of a fresh start are not read
            return op.Where(test, first, second), left or right
        return op.Where(test, first, second), [op.Where(test, *two) for two in zip_longest(left, right, fillvalue=zero)]

    keeps, terms = follow(state.result)
    return _Path(keeps.value, [term.value for term in terms]) if terms else None


def _steps(search: Search, state: State, extreme: str) -> Sequence[Tensor]:
    never, waiting = _never(extreme), search.waiting

    def either(x: Value, y: Value) -> list[Tensor]:
        pairs = zip(step(x), step(y))
        return [
            b if a.value is never.value else a if b.value is never.value else getattr(op, extreme)(a, b)
            for a, b in pairs
        ]

    def choose(test: Value, x: Value, y: Value) -> Sequence[Tensor]:
        if test.const is not None:
            return step(x if test.const else y)
        if test not in waiting:
            return [op.Where(test, *pair) for pair in zip(step(x), step(y))]
        if node := made_by(test, *COMPARISONS):
            is_largest = node.op.startswith("Greater") == (node.inputs[0] is x)
            insist(set(node.inputs) == {x, y} and is_largest == (extreme == "Max"))
            return either(x, y)
        if node := made_by(test, "Not"):
            return choose(operands(node)[0], y, x)
        outer, *inner = as_a_choice(test, waiting)
        insist(outer not in waiting)
        return [op.Where(outer, *pair) for pair in zip(*(choose(each, x, y) for each in inner))]

    @cache
    def step(x: Value) -> Sequence[Tensor]:
        insist(not x.type.rank)
        if x is state.parameter or x not in waiting:
            return (op.tensor(0.0, np.float64), never) if x in waiting else (never, op.Cast(x, np.float64))
        if node := made_by(x, extreme):
            return either(*operands(node))
        if not (node := made_by(x, "Add", "Sub")):
            return choose(*as_a_choice(x, waiting))
        inner, term = sorted(operands(node), key=lambda each: each not in waiting)
        insist(term not in waiting and (node.op == "Add" or inner is node.inputs[0]))
        shift = op.Cast(term, np.float64) * (1 if node.op == "Add" else -1)
        return [part if part.value is never.value else part + shift for part in step(inner)]

    return step(state.result)
