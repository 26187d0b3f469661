"""The numbers that straight code carries from trip to trip, for all trips at once.

Each is one of these, once those that it depends on are known:

- a value of the trip before, or a total, which may skip trips: a shift, or a running sum;
- a record, with whatever is noted when it is broken: one arg-max, if the loop has no other use for it;
- a mixture of sums, maxima and fresh starts: it is guessed by doubling, and the trips then confirm the guess.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Straight, are_identical
from py2onnx.passes.loops.traversal import dependents

_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_MOST_TERMS = 8  # that one trip adds to a total


@dataclass(eq=False)
class State:
    """A trip finds in `parameter` the `result` of the trip before, or of the one `lag` trips before."""

    parameter: Value
    result: Value
    lag: Tensor | None = None


class _Fold(Protocol):
    is_plain: bool  # whether `vectorising` can do it too, which needs no fallback

    @property
    def states(self) -> Sequence[State]: ...

    @property
    def inputs(self) -> Sequence[Value]:
        """The values that it needs for all trips."""

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        """Turn the first `values` of its states into the last, and tell whether they are right."""


class Folds:
    def __init__(self, code: Straight, states: Sequence[State], wanted: Sequence[Value]) -> None:
        """`wanted` has all else that is needed for every trip."""
        self._code, self._steps, open_ = code, list[_Fold](), list(states)
        with op.current().inside(code.region):
            while open_:
                search = _Search(code, open_, [*wanted, *code.requirements])
                finders = (search.shift, search.total, search.record, search.last, search.mixture)
                self._steps.append(next((x for find in finders for x in map(find, open_) if x), None) or _fail())
                open_ = [state for state in open_ if state not in self._steps[-1].states]
        self.inputs = [x for step in self._steps for x in step.inputs]
        self.guesses = any(isinstance(step, _Mixture) for step in self._steps)
        self.may_fail = any(isinstance(step, (_Mixture, _Record)) for step in self._steps)
        self.are_plain = all(step.is_plain for step in self._steps)

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        """Turn the first `values` into the last, and tell whether they are right."""
        tests = []
        for step in self._steps:
            self._code.run(batch, step.inputs)
            tests.append(step.solve(batch, values))
        return reduce(op.And, tests, op.tensor(True))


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


@dataclass
class _Contest:
    """`test` compares `entry` with the record. If it gives `wins`, the entry is the new record."""

    test: Node
    entry: Value
    wins: bool

    @property
    def is_for_the_largest(self) -> bool:
        return (self.test.op.startswith("Greater") == (self.test.inputs[0] is self.entry)) == self.wins

    @property
    def wins_a_tie(self) -> bool:
        return self.test.op.endswith("Equal") == self.wins


@dataclass
class _Record:
    """The states take their `news` on the trips that are `eligible` and win the `contest`, if there is one."""

    states: list[State]
    news: list[Value]
    eligible: Value
    contest: _Contest | None = None
    is_plain: bool = False

    @property
    def inputs(self) -> list[Value]:
        return [*self.news, self.eligible]

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        def at(value: Value, trip: Tensor) -> Tensor:
            return op.Gather(batch.stacks[value], trip) if batch.varies(value) else batch.aligned(value, 0)

        contest, is_right = self.contest, op.tensor(True)
        if contest is None:
            trip = _last_of(op.ArgMax, op.Cast(batch.whole(self.eligible), np.int32), batch.count)
            is_new = at(self.eligible, trip)
        else:
            keys, pick = batch.whole(contest.entry), op.ArgMax if contest.is_for_the_largest else op.ArgMin
            mask = batch.aligned(self.eligible, 0)
            keys = op.Where(mask, keys, _worst(keys.dtype, contest.is_for_the_largest))
            trip = _last_of(pick, keys, batch.count) if contest.wins_a_tie else pick(keys, 0, 0)
            best, record, is_new = at(contest.entry, trip), values[self.states[0]], at(self.eligible, trip)
            if keys.dtype.kind == "f":  # an arg-max stops at a NaN, which Python passes over
                is_right = op.Equal(*[op.Gather(keys, trip)] * 2)
            if contest.wins_a_tie or not contest.wins:  # even the worst of entries may then win
                is_right = op.And(is_right, op.Or(is_new, op.Not(op.ReduceMax(mask, keepdims=0))))
            [test] = op.rebuild(
                contest.test, [(best if x is contest.entry else record).value for x in contest.test.inputs]
            )
            is_new = op.And(is_new, test if contest.wins else op.Not(test))
        for state, new in zip(self.states, self.news):
            values[state] = op.Where(is_new, at(new, trip), values[state])
        return is_right


def _last_of(pick: Callable[..., Tensor], keys: Tensor, count: Tensor) -> Tensor:
    return count - 1 - pick(op.Gather(keys, count - 1 - op.arange(count)), 0, 0)


def _worst(dtype: np.dtype[Any], for_the_largest: bool) -> Tensor:
    lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return op.tensor(lowest if for_the_largest else highest, dtype)


@dataclass
class _Mixture:
    """A trip turns `h` into `extreme(h + inputs[0], inputs[1])`. Two such steps make one of the same kind."""

    states: tuple[State]
    inputs: tuple[Value, Value]
    extreme: str
    code: Straight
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
        batch.stacks[state.parameter] = op.Where(is_first, first, op.GatherElements(guess, earlier))
        self.code.run(batch, [state.result])
        values[state] = op.Gather(guess, -1)
        return op.ReduceMin(are_identical(guess, batch.whole(state.result)), keepdims=0)


def _never(extreme: str) -> Tensor:
    return op.tensor(-np.inf if extreme == "Max" else np.inf, np.float64)


class _Search:
    """Each method gives the fold of one kind that solves a state, if there is one."""

    def __init__(self, code: Straight, open_: Sequence[State], wanted: Sequence[Value]) -> None:
        self.code, self.open, self.wanted = code, open_, wanted
        self.waiting = self._following(open_)

    def _following(self, states: Sequence[State]) -> set[Value]:
        return dependents(self.code.region, [state.parameter for state in states])

    def shift(self, state: State) -> _Fold | None:
        is_shift = state.lag is None and state.result not in self.waiting and state.result.type == state.parameter.type
        return _Shift((state,), (state.result,)) if is_shift else None

    def total(self, state: State) -> _Fold | None:
        dtype = state.parameter.type.dtype
        if state.lag is not None or dtype in ("bool", "float16"):
            return None
        nothing = op.tensor(-0.0 if dtype.kind == "f" else 0, dtype)

        @cache
        def terms(x: Value) -> list[Tensor]:
            if x is state.parameter:
                return []
            node = made_by(x, "Add", "Sub", "Where") if x in self.waiting else None
            first, *rest = operands(node) if node else _fail()
            if node and node.op == "Where":
                insist(first not in self.waiting)
                return [op.Where(first, *pair) for pair in zip_longest(*map(terms, rest), fillvalue=nothing)]
            total, term = (first, rest[0]) if first in self.waiting else (rest[0], first)
            insist(node and term not in self.waiting and (node.op == "Add" or total is first))
            negated = op.Neg(term) if dtype.kind == "f" else op.Sub(nothing, term)
            return [*terms(total), Tensor(term) if node and node.op == "Add" else negated]

        try:
            found = [term.value for term in terms(state.result)]
        except Unsuitable:
            return None
        is_plain = len(found) == 1 and not made_by(state.result, "Where")
        return _Total((state,), found, is_plain) if 0 < len(found) <= _MOST_TERMS else None

    def record(self, state: State) -> _Fold | None:
        held, following = state.parameter, self._following([state])
        group = [state, *(other for other in self.open if other is not state and other.result in following)]
        if held.type.rank or held.type.dtype.kind not in "if" or not self._are_only_noted(group):
            return None
        rivals = [x for x in self.code.region.nodes if x.op in (*_COMPARISONS, "Max", "Min") and held in x.inputs]
        entries = {x for node in rivals for x in operands(node)} - {held}
        if len(entries) != 1 or (entry := entries.pop()) in self.waiting or entry.type.rank:
            return None
        test = next((node for node in rivals if node.op in _COMPARISONS), None)
        test = test or (op.Greater if rivals[0].op == "Max" else op.Less)(entry, held).value.node
        for contest in (_Contest(test, entry, wins) for wins in (True, False) if test):
            if any(self._after(x.result, held, contest, False) is not x.parameter for x in group):
                continue
            notes = [self._overwritten(self._after(x.result, held, contest, True), x) for x in group]
            masks, news = zip(*(note or (None, None) for note in notes))
            if None not in masks and len(set(masks)) == 1 and news[0] is entry:
                is_plain = len(group) == 1 and made_by(state.result, "Max", "Min") is not None
                return _Record(group, list(news), masks[0], contest, is_plain)
        return None

    def last(self, state: State) -> _Fold | None:
        is_alone = self._following([state]).isdisjoint(x.result for x in self.open if x is not state)
        note = self._overwritten(state.result, state) if is_alone and self._are_only_noted([state]) else None
        return note and _Record([state], [note[1]], note[0], is_plain=made_by(state.result, "And", "Or") is not None)

    def _are_only_noted(self, group: Sequence[State]) -> bool:
        others = [state.result for state in self.open if state not in group]
        return all(x.lag is None for x in group) and self._following(group).isdisjoint([*self.wanted, *others])

    def _after(self, x: Value, held: Value, contest: _Contest, is_won: bool) -> Value:
        """What `x` is on a trip whose entry wins, or loses."""
        known = {contest.test.outputs[0]: op.tensor(is_won == contest.wins).value}
        for node in self.code.nodes_for([x], lambda value: value not in self.waiting):
            if node.op == ("Max" if contest.is_for_the_largest else "Min") and set(node.inputs) == {
                held,
                contest.entry,
            }:
                known[node.outputs[0]] = contest.entry if is_won else held
            elif node is not contest.test:
                known.update(
                    zip(node.outputs, op.rebuild(node, [each and known.get(each, each) for each in node.inputs]))
                )
        return known.get(x, x)

    def _overwritten(self, x: Value, state: State) -> tuple[Value, Value] | None:
        """`(mask, new)`, if `x` is `new if mask else state`, and no open state decides these two."""
        waiting = self._following(self.open)

        @cache
        def split(x: Value) -> tuple[Tensor, Value | None]:
            if x is state.parameter or x not in waiting:
                return op.tensor(x not in waiting), None if x in waiting else x
            test, *arms = _as_a_choice(x, waiting)
            insist(test not in waiting and not test.type.rank)
            (first, a), (second, b) = map(split, arms)
            return op.Where(test, first, second), op.Where(test, a, b).value if a and b else a or b

        try:
            mask, new = split(x)
        except Unsuitable:
            return None
        return (mask.value, new) if new and new.type == state.parameter.type else None

    def mixture(self, state: State) -> _Fold | None:
        for extreme in () if state.parameter.type.rank else ("Max", "Min"):
            try:
                offset, bound = self._steps(state, extreme)
            except Unsuitable:
                continue
            return _Mixture((state,), (offset.value, bound.value), extreme, self.code)
        return None

    def _steps(self, state: State, extreme: str) -> Sequence[Tensor]:
        never, waiting = _never(extreme), self.waiting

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
            if node := made_by(test, *_COMPARISONS):
                is_largest = node.op.startswith("Greater") == (node.inputs[0] is x)
                insist(set(node.inputs) == {x, y} and is_largest == (extreme == "Max"))
                return either(x, y)
            if node := made_by(test, "Not"):
                return choose(operands(node)[0], y, x)
            outer, *inner = _as_a_choice(test, waiting)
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
                return choose(*_as_a_choice(x, waiting))
            inner, term = sorted(operands(node), key=lambda each: each not in waiting)
            insist(term not in waiting and (node.op == "Add" or inner is node.inputs[0]))
            insist(x.type.dtype.kind != "f" or state.lag is not None)  # floats would round otherwise: see `relaxation`
            shift = op.Cast(term, np.float64) * (1 if node.op == "Add" else -1)
            return [part if part.value is never.value else part + shift for part in step(inner)]

        return step(state.result)


def _as_a_choice(x: Value, waiting: set[Value]) -> Sequence[Value]:
    """`(test, a, b)`, such that `x` is `a if test else b`. If it can be, the test is not `waiting`."""
    node = made_by(x, "Where", "And", "Or") or _fail()
    if node.op == "Where":
        return operands(node)
    test, other = sorted(operands(node), key=lambda each: each in waiting)
    return (test, other, op.tensor(False).value) if node.op == "And" else (test, op.tensor(True).value, other)


def _fail() -> Any:
    raise Unsuitable
