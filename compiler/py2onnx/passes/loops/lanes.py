"""A trip's arithmetic as straight code in which no size changes from trip to trip.

A ragged axis, such as that of `x[:t]`, has its greatest length there. Its spare lanes hold anything, and are masked
where they would count.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Size, Value
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.loops.boxes import Span, Trips
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Straight


@dataclass(frozen=True)
class Extent:
    """The lanes of an axis that count. `lead` is how the first moves from trip to trip; None if all lanes are alike."""

    length: Size
    lead: int | None = 0


class Lanes:
    def __init__(self, code: Straight, trips: Trips) -> None:
        self.code, self.trips = code, trips
        self._extents: dict[Value, tuple[Extent, ...]] = {}
        self._nan_tests: dict[Value, Value] = {}  # of the products that are masked

    def covered_by(self, span: Span) -> Tensor:
        """Which lanes of its hull a ragged `span` covers on this trip."""
        hull = self.trips.hull(span)
        places, tests = op.arange(compute(hull.length)), []
        if span.start != hull.start:
            tests.append(places >= compute(span.start - hull.start))
        if span.stop != hull.stop:
            tests.append(places < compute(span.stop - hull.start))
        return reduce(op.And, tests)

    def forgo_nan_test(self, product: Value) -> None:
        self.code.requirements[:] = [x for x in self.code.requirements if x is not self._nan_tests.get(product)]

    def extents_of(self, x: Value) -> tuple[Extent, ...]:
        if x in self._extents:
            return self._extents[x]
        insist(is_visible(x.type.shape, self.trips.home))
        return tuple(map(Extent, Tensor(x).dims))

    def is_ragged(self, x: Value) -> bool:
        return any(self.trips.slope(extent.length) for extent in self.extents_of(x))

    def note(self, x: Tensor, extents: Sequence[Extent]) -> Value:
        self._extents.setdefault(x.value, tuple(extents))
        either = (*self._extents[x.value], *extents)  # a builder may return a value that exists
        insist(self._extents[x.value] == tuple(extents) or not any(self.trips.slope(e.length) for e in either))
        return x.value

    def match(self, first: Sequence[Extent], second: Sequence[Extent]) -> list[Extent]:
        for a, b in zip(first, second, strict=True):
            insist(a.lead == b.lead or None in (a.lead, b.lead))
            self.trips.equate(a.length, b.length)
        return [b if a.lead is None else a for a, b in zip(first, second)]

    def broadcast(self, *shapes: Sequence[Extent]) -> list[Extent]:
        result = []
        for axis in range(-max(map(len, shapes)), 0):
            met = [[shape[axis]] for shape in shapes if len(shape) >= -axis and shape[axis].length != 1]
            result += reduce(self.match, met) if met else [Extent(1)]
        return result

    def compute(self, node: Node, inputs: list[Value]) -> None:
        extents: list[Extent] | None = None
        if op.has(node, Trait.ELEMENTWISE):
            extents = self.broadcast(*map(self.extents_of, inputs))
        elif any(map(self.is_ragged, inputs)):
            inputs[0], extents = self._along_ragged_axes(node, *inputs)
        given = iter(inputs)
        self.code.add([replace(node, inputs=[x and next(given) for x in node.inputs])])
        if extents is not None:
            self.note(Tensor(self.code.value(node.outputs[0])), extents)

    def _along_ragged_axes(self, node: Node, x: Value, *rest: Value) -> tuple[Value, list[Extent]]:
        """The operand and the extents of the result, for the operators that spare lanes cannot harm."""
        extents = list(self.extents_of(x))
        if node.op == "Transpose":
            return x, [extents[axis] for axis in node.attributes["perm"]]
        if node.op not in ("Unsqueeze", "ReduceSum", "ReduceMax", "ReduceMin") or not rest or rest[0].const is None:
            raise Unsuitable
        axes = sorted(rest[0].const.tolist())
        if node.op == "Unsqueeze":
            for axis in axes:
                extents.insert(axis, Extent(1))
            return x, extents
        for axis in reversed(axes):
            self.trips.require(extents[axis].length - int(node.op != "ReduceSum"))
            x = self._masked(x, axis, _neutral(node.op, x.type.dtype))
            extents[axis : axis + 1] = [Extent(1)] * node.attributes["keepdims"]
        return x, extents

    def _masked(self, x: Value, axis: int, fill: Any) -> Value:
        extent = self.extents_of(x)[axis]
        if not self.trips.slope(extent.length):
            return x
        start = (extent.lead or 0) * self.trips.counter
        lanes = op.Unsqueeze(self.covered_by(Span(start, start + extent.length)), range(1, x.type.rank - axis))
        return self.note(op.Where(lanes, x, op.tensor(fill, x.type.dtype)), self.extents_of(x))

    def product(self, a: Value, b: Value, mask_right: bool) -> Value:
        left, right = self.extents_of(a), self.extents_of(b)
        [shared] = self.match(left[-1:], right[:1])
        if not self.trips.slope(shared.length):
            return self.note(op.MatMul(a, b), left[:-1] + right[1:])
        # Zeros in one operand will do, unless they meet an infinity. So the other can be the same for all trips.
        insist(None not in (left[-1].lead, right[0].lead))
        if mask_right:
            result = op.MatMul(a, self._masked(b, 0, 0))
        else:
            result = op.MatMul(self._masked(a, len(left) - 1, 0), b)
        if result.dtype.kind == "f":
            total = op.ReduceSum(result, keepdims=0)
            self._nan_tests[result.value] = op.Equal(total, total).value
            self.code.requirements.append(self._nan_tests[result.value])
        return self.note(result, left[:-1] + right[1:])


def _neutral(reduction: str, dtype: np.dtype[Any]) -> Any:
    if reduction == "ReduceSum" or dtype.kind == "b":
        return reduction == "ReduceMin"
    lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return highest if reduction == "ReduceMin" else lowest
