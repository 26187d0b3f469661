"""A fast form of a loop that gives up at run time, so that the loop itself meets every failure and rare case."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Region, TensorType, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import nested, reads
from py2onnx.ops import Operand, Tensor

LAST_RESORT = "last resort"  # the value of `PLAIN` on a loop that runs where an attempt has given up
_DEEPEST = 22  # of the branches; ONNX stores 31 levels, and the back end adds a few
_MOST_ELEMENTS = 1 << 22  # of one value for all trips, unless the loop's own arrays are about as large
_GROWTH = 4  # how much larger than those arrays a value may be
_ITEM = 16  # elements that can be copied in the time that a list takes to pass on one item
_WIDE = 256  # elements that can be indexed one by one in the time of a trip


class UnsuitableError(Exception):
    """The loop has no flat form."""


def expect(holds: object) -> None:
    if not holds:
        raise UnsuitableError


def _copied(carried: Value, trips: Tensor) -> Tensor | int:
    return Tensor(carried).size if isinstance(carried.type, TensorType) else trips * _ITEM


class Attempt:
    """What is emitted after `settle` runs only if all that was required before it holds."""

    def __init__(self, room: Tensor, most: Tensor) -> None:
        """No value may have more than `most` elements, nor more than `room` if they are indexed one by one."""
        self._room, self._most = room, most
        self._pending: list[Tensor] = []
        self._open: list[tuple[Tensor, Region, Region]] = []

    @classmethod
    def on(cls, loop: Loop, trips: Tensor) -> Attempt:
        """For so many trips of `loop`, each of which copies what it carries."""
        regions = set(nested(loop.body))
        given = [x for x in dict.fromkeys(reads(loop.node)) if x.region not in regions and x.type.rank]
        held = op.tensor(sum(Tensor(x).size for x in given if isinstance(x.type, TensorType))).astype(np.float64)
        initial = [slot.initial for slot in loop.carried]
        copied = op.tensor(sum(_copied(x, trips) for x in initial)).astype(np.float64)
        most = op.Max(held * _GROWTH, float(_MOST_ELEMENTS))
        return cls(op.Min((trips.astype(np.float64) + 32) * (copied / 16 + _WIDE), most), most)

    def anew(self) -> Attempt:
        """Another with the same limits, for the body of a loop inside this one."""
        return Attempt(self._room, self._most)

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

    def finish(self, results: Sequence[Value], otherwise: Sequence[Value] = ()) -> tuple[Value, list[Value]]:
        """Whether it came through, and `results` if so. If not they are `otherwise`, or else mean nothing."""
        builder = op.current()
        if otherwise:
            self.settle()
        values = [reduce(op.And, self._pending, op.tensor(True)).value, *results]
        for ok, outer, arm in reversed(self._open):
            arm.results, builder.region = values, outer
            types = [op.join_types([x.type, y.type]) for x, y in zip(values[1:], otherwise or values[1:])]
            with builder.inside(Region(outer)) as given_up:
                given_up.results = [op.tensor(False).value, *(otherwise or map(op.Placeholder, types))]
            values = builder.emit("If", [ok.value], [ok.value.type, *types], regions=[arm, given_up])
        return values[0], values[1:]
