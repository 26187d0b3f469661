"""States that most trips leave alone, such as the `best` of `if best is None or key(x[i]) < key(x[best])`.

All trips run on the present state, and the first that changes it gives the next. A record among `n` entries in no
particular order is broken about `log(n)` times. Where there are many more changes, the loop is quicker.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.folds.states import Fold, Search, State, as_a_choice
from py2onnx.passes.loops.speculation import Straight, are_identical

_MOST_LEAPS = 24


@dataclass
class Leaps:
    states: list[State]
    inputs: list[Value]
    requirements: list[Value]  # those that depend on the states
    code: Straight
    is_plain: bool = False

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        trips = op.arange(batch.count)

        def leap(_: Tensor, last: Tensor, __: Tensor, *old: Tensor) -> Any:
            trial = batch.nested()
            trial.copies.update((state.parameter, x.value) for state, x in zip(self.states, old))
            self.code.run(trial, [*(state.result for state in self.states), *self.requirements])
            new = [trial.whole(state.result) for state in self.states]
            is_safe = reduce(op.And, map(trial.whole, self.requirements), op.tensor(True))
            is_quiet = op.Or(reduce(op.And, map(are_identical, new, old), is_safe), trips <= last)
            at = op.ArgMin(op.Cast(is_quiet, np.int32), 0, 0)
            is_done = op.Gather(is_quiet, at)
            go_on = op.And(op.Not(is_done), op.Gather(is_safe, at) if self.requirements else True)
            return go_on, [at, is_done, *(op.Where(is_done, x, op.Gather(y, at)) for x, y in zip(old, new))], []

        first = [op.tensor(-1, np.int64), op.tensor(False), *(values[state] for state in self.states)]
        (_, is_done, *last), _ = op.loop(_MOST_LEAPS, None, first, leap)
        values.update(zip(self.states, last))
        return op.tensor(is_done)


def leaps(search: Search, _: State) -> Fold | None:
    """For all the states that are left. It takes over the requirements that depend on them."""
    code, waiting = search.code, search.waiting
    if not waiting.isdisjoint(search.wanted) or not all(_is_kept_or_replaced(search, state) for state in search.open):
        return None
    requirements = [x for x in code.requirements if x in waiting]
    wanted = [*(state.result for state in search.open), *requirements]
    core = code.nodes_for(wanted, lambda x: x not in waiting)
    inputs = [x for x in dict.fromkeys(x for node in core for x in operands(node)) if x not in waiting]
    code.requirements[:] = [x for x in code.requirements if x not in waiting]
    return Leaps(list(search.open), inputs, requirements, code)


def _is_kept_or_replaced(search: Search, state: State) -> bool:
    @cache
    def options(x: Value) -> frozenset[Value]:
        if x not in search.waiting or not made_by(x, "Where", "And", "Or"):
            return frozenset({x})
        test, a, b = as_a_choice(x, {state.parameter})
        return options(a) | options(b)

    found = options(state.result)
    return state.lag is None and not state.parameter.type.rank and found & search.waiting == {state.parameter}
