"""A fast form of a loop that gives up at run time, so that the loop itself meets every failure and rare case."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Region, Value
from py2onnx.ops import Operand, Tensor

_DEEPEST = 22  # of the branches; ONNX stores 31 levels, and the back end adds a few
_MOST_ELEMENTS = 1 << 22  # of one value for all trips, unless the loop's own arrays are about as large
_GROWTH = 4  # how much larger than those arrays a value may be
_WIDE = 256  # elements that can be indexed one by one in the time of a trip


class UnsuitableError(Exception):
    """The loop has no flat form."""


def expect(holds: object) -> None:
    if not holds:
        raise UnsuitableError


class Attempt:
    """What is emitted after `settle` runs only if all that was required before it holds."""

    def __init__(self, trips: Tensor, copied: Tensor, held: Tensor) -> None:
        """Each trip of the loop copies about `copied` elements in order to write, and its arrays have `held` in all."""
        worthwhile = (trips.astype(np.float64) + 16) * (copied.astype(np.float64) / 16 + _WIDE)
        self._most = op.Max(held.astype(np.float64) * _GROWTH, float(_MOST_ELEMENTS))
        self._room = op.Min(worthwhile, self._most)
        self._pending: list[Tensor] = []
        self._open: list[tuple[Tensor, Region, Region]] = []

    def require(self, ok: Operand) -> None:
        """Give up unless all of `ok` is true."""
        ok = op.ReduceMin(op.tensor(ok), keepdims=0)
        if ok.const is None:
            self._pending.append(ok)
        else:
            expect(ok.const)

    def require_room(self, *sizes: Operand, indexed: bool = True) -> None:
        """For a value of these sizes. One that is `indexed` by element must also cost less than the loop."""
        elements = reduce(op.Mul, [op.tensor(size).astype(np.float64) for size in sizes])
        self.require(elements <= (self._room if indexed else self._most))

    def require_inside(self, indices: Tensor, size: Operand) -> None:
        indices = indices.astype(np.int64)
        self.require(op.And(indices < size, indices >= -op.tensor(size)))

    def settle(self) -> None:
        if self._pending:
            builder = op.current()
            expect(builder.region.depth < _DEEPEST)
            self._open.append((reduce(op.And, self._pending), builder.region, Region(builder.region)))
            self._pending, builder.region = [], self._open[-1][2]

    def finish(self, results: Sequence[Value]) -> tuple[Value, list[Value]]:
        """Whether it came through, and `results`, which mean something only if so."""
        builder = op.current()
        values = [reduce(op.And, self._pending, op.tensor(True)).value, *results]
        for ok, outer, arm in reversed(self._open):
            arm.results, builder.region = values, outer
            types = [op.join_types([value.type]) for value in values]
            with builder.inside(Region(outer)) as given_up:
                given_up.results = [op.tensor(False).value, *map(op.Placeholder, types[1:])]
            values = builder.emit("If", [ok.value], types, regions=[arm, given_up])
        return values[0], values[1:]
