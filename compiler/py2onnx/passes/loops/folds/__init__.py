"""The numbers that straight code carries from trip to trip, for all trips at once.

Each is one of these, once those that it depends on are known:

- a value of the trip before, or a total, which may skip trips: a shift, or a running sum;
- a record, with whatever is noted when it is broken: one arg-max, if the loop has no other use for it;
- a mixture of sums, maxima and fresh starts: it is guessed by doubling, and the trips then confirm the guess;
- any other choice between keeping a value and taking a new one: a leap from each change to the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from py2onnx import ops as op
from py2onnx.ir import Value
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.folds import leaps, mixtures, records, sums
from py2onnx.passes.loops.folds.states import Fold, Search, State, give_up
from py2onnx.passes.loops.speculation import Straight

__all__ = ["Folds", "State"]

_KINDS = (sums.shift, sums.total, records.record, records.last, mixtures.mixture, leaps.leaps)


class Folds:
    def __init__(self, code: Straight, states: Sequence[State], wanted: Sequence[Value]) -> None:
        """`wanted` has all else that is needed for every trip."""
        self._code, self._steps, open_ = code, list[Fold](), list(states)
        with op.current().inside(code.region):
            while open_:
                search = Search(code, open_, wanted)
                found = (fold for find in _KINDS for state in open_ if (fold := find(search, state)))
                self._steps.append(next(found, None) or give_up())
                open_ = [state for state in open_ if state not in self._steps[-1].states]
        self.inputs = [x for step in self._steps for x in step.inputs]
        self.guesses = any(isinstance(step, (mixtures.Mixture, leaps.Leaps)) for step in self._steps)
        self.may_fail = self.guesses or any(isinstance(step, records.Record) for step in self._steps)
        self.are_plain = all(step.is_plain for step in self._steps)

    def solve(self, batch: Batch, values: dict[State, Tensor]) -> Tensor:
        """Turn the first `values` into the last, and tell whether they are right."""
        tests = []
        for step in self._steps:
            self._code.run(batch, step.inputs)
            tests.append(step.solve(batch, values))
        return reduce(op.And, tests, op.tensor(True))
