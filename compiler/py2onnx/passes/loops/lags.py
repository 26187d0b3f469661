"""A loop that takes the dot product of two vectors at one lag after another, as an autocorrelation does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Node, Size, Value
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare, define
from py2onnx.ops.sizes import compute
from py2onnx.ops.sliding import products_by_blocks, suit_blocks
from py2onnx.passes.loops.boxes import Span, Trips
from py2onnx.passes.loops.premises import Unsuitable, are_nonnegative, insist
from py2onnx.passes.loops.subscripts import Part, Subscripts
from py2onnx.passes.loops.traversal import copy_of, has_room
from py2onnx.passes.simplify import Copier

_LAG_BY_LAG = "lag by lag"  # an attribute of the Loop that runs where blocks do not pay


def take_all_lags(node: Node) -> bool:
    """Loop(x[: n - k] @ y[k:]) -> r = correlate(y, x), Loop(r[k])"""
    loop = Loop(node)
    if node.attributes.get(PLAIN) or node.attributes.get(_LAG_BY_LAG) or not has_room(node):
        return False
    for product in loop.body.nodes:
        if any(made_by(x, "Slice") and x.region is loop.body for x in _factors(product)):
            try:
                lagged = _Lagged.of(loop, product)
            except Unsuitable:
                continue
            values = op.cond(lagged.is_possible(), lagged.run, lambda: copy_of(node, {_LAG_BY_LAG: True}))
            for output, value in zip(node.outputs, values):
                define(output, value)
            return True
    return False


def _factors(node: Node) -> list[Value]:
    """The two vectors of floats of which `node` is the dot product, or the mean product."""
    terms = made_by(node.inputs[0], "Mul") if node.op in ("ReduceSum", "ReduceMean") else None
    factors = operands(terms or node) if terms or node.op == "MatMul" else []
    are_vectors = all(x.type.rank == 1 and x.type.dtype in ("float32", "float64") for x in factors)
    return factors if factors and are_vectors and not node.outputs[0].type.rank and not node.failure else []


class _Slices(Subscripts):
    def _is_an_array(self, x: Value) -> bool:
        return self.trips.home.sees(x)

    def part_of(self, x: Value) -> Part:
        if not self._is_an_array(x):
            cut = made_by(x, "Slice")
            insist(cut and self._is_an_array(operands(cut)[0]) and self._takes(cut))
        view = self._view(x)
        assert view is not None
        return view.part


@dataclass
class _Lagged:
    loop: Loop
    product: Node
    trips: Trips
    taps: Tensor
    sliding: Tensor  # all that the other factor covers on some trip
    length: Size  # of both factors on a trip

    @classmethod
    def of(cls, loop: Loop, product: Node) -> _Lagged:
        trips = Trips(loop, [])
        spans = [(part.array, part.span(0)) for part in map(_Slices(loop, trips, []).part_of, _factors(product))]
        (x, still), (y, moving) = sorted(spans, key=lambda pair: trips.slope(pair[1].start))
        trips.equate(still.length, moving.length)
        insist([trips.slope(span.start) for span in (still, moving)] == [0, 1] and trips.slope(moving.stop) in (0, 1))

        def hull(vector: Value, span: Span) -> Tensor:
            return Tensor(vector)[compute(trips.hull(span).start) : compute(trips.hull(span).stop)]

        return cls(loop, product, trips, hull(x, still), hull(y, moving), still.length)

    def is_possible(self) -> Tensor:
        suits = suit_blocks(self.sliding, self.taps, compute(self.trips.count))
        return op.And(are_nonnegative(self.trips.premises), suits)

    def run(self) -> list[Any]:
        loop, count = self.loop, compute(self.trips.count)
        op.current().location = self.product.location
        sums = products_by_blocks(self.sliding, self.taps, count)

        def trip(lag: Tensor, *state: Tensor | Value) -> Any:
            copier = Copier()
            for old, new in zip(loop.body.parameters, (lag, *state)):
                copier.bind(old, bare(new))
            total = op.Gather(sums, lag)
            if self.product.op == "ReduceMean":
                total = total / op.Cast(compute(self.trips.at(self.length, op.as_size(lag))), total.dtype)
            copier.bind(self.product.outputs[0], total.value)
            results = copier.inline(loop.body, [self.product])[1:]
            return None, results[: len(state)], results[len(state) :]

        state, stacks = op.loop(count, None, [slot.initial for slot in loop.carried], trip)
        return [*state, *stacks]
