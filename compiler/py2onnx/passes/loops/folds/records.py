"""A best value, with whatever is noted when it is beaten."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.folds.states import COMPARISONS, Fold, Search, State, as_a_choice
from py2onnx.passes.loops.premises import Unsuitable, insist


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
class Record:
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


def record(search: Search, state: State) -> Fold | None:
    held, following = state.parameter, search.following([state])
    group = [state, *(other for other in search.open if other is not state and other.result in following)]
    if held.type.rank or held.type.dtype.kind not in "if" or not _are_only_noted(search, group):
        return None
    rivals = [x for x in search.code.region.nodes if x.op in (*COMPARISONS, "Max", "Min") and held in x.inputs]
    entries = {x for node in rivals for x in operands(node)} - {held}
    if len(entries) != 1 or (entry := entries.pop()) in search.waiting or entry.type.rank:
        return None
    test = next((node for node in rivals if node.op in COMPARISONS), None)
    test = test or (op.Greater if rivals[0].op == "Max" else op.Less)(entry, held).value.node
    for contest in (_Contest(test, entry, wins) for wins in (True, False) if test):
        if any(_after(search, x.result, held, contest, False) is not x.parameter for x in group):
            continue
        notes = [_overwritten(search, _after(search, x.result, held, contest, True), x) for x in group]
        masks, news = zip(*(note or (None, None) for note in notes))
        if None not in masks and len(set(masks)) == 1 and news[0] is entry:
            is_plain = len(group) == 1 and made_by(state.result, "Max", "Min") is not None
            return Record(group, list(news), masks[0], contest, is_plain)
    return None


def last(search: Search, state: State) -> Fold | None:
    is_alone = search.following([state]).isdisjoint(x.result for x in search.open if x is not state)
    note = _overwritten(search, state.result, state) if is_alone and _are_only_noted(search, [state]) else None
    return note and Record([state], [note[1]], note[0], is_plain=made_by(state.result, "And", "Or") is not None)


def _are_only_noted(search: Search, group: Sequence[State]) -> bool:
    others = [state.result for state in search.open if state not in group]
    return all(x.lag is None for x in group) and search.following(group).isdisjoint(
        [*search.wanted, *search.code.requirements, *others]
    )


def _after(search: Search, x: Value, held: Value, contest: _Contest, is_won: bool) -> Value:
    """What `x` is on a trip whose entry wins, or loses."""
    known = {contest.test.outputs[0]: op.tensor(is_won == contest.wins).value}
    for node in search.code.nodes_for([x], lambda value: value not in search.waiting):
        if node.op == ("Max" if contest.is_for_the_largest else "Min") and set(node.inputs) == {
            held,
            contest.entry,
        }:
            known[node.outputs[0]] = contest.entry if is_won else held
        elif node is not contest.test:
            known.update(zip(node.outputs, op.rebuild(node, [each and known.get(each, each) for each in node.inputs])))
    return known.get(x, x)


def _overwritten(search: Search, x: Value, state: State) -> tuple[Value, Value] | None:
    """`(mask, new)`, if `x` is `new if mask else state`, and no open state decides these two."""
    waiting = search.following(search.open)

    @cache
    def split(x: Value) -> tuple[Tensor, Value | None]:
        if x is state.parameter or x not in waiting:
            return op.tensor(x not in waiting), None if x in waiting else x
        test, *arms = as_a_choice(x, waiting)
        insist(test not in waiting and not test.type.rank)
        (first, a), (second, b) = map(split, arms)
        return op.Where(test, first, second), op.Where(test, a, b).value if a and b else a or b

    try:
        mask, new = split(x)
    except Unsuitable:
        return None
    return (mask.value, new) if new and new.type == state.parameter.type else None
