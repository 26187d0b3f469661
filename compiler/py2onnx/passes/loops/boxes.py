"""Parts of arrays whose bounds are linear in a loop's trip number, and whether those of two trips can overlap."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from py2onnx import ops as op
from py2onnx.ir import Dim, Size, dims
from py2onnx.ir.loops import Loop
from py2onnx.ops import bounds
from py2onnx.ops.sizes import at_trip, given_positive, is_visible, number
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import trip_count


@dataclass(frozen=True)
class Span:
    """`start:stop` along one axis. A point is an integer subscript, which drops the axis."""

    start: Size
    stop: Size
    is_point: bool = False

    @property
    def length(self) -> Size:
        return self.stop - self.start


Box: TypeAlias = tuple[Span, ...]


def whole(shape: Iterable[Size]) -> Box:
    return tuple(Span(0, size) for size in shape)


class Trips:
    """The trips of a counted loop that makes at least two, and the premises under which they are understood.

    A premise is a size that must not be negative. The graph tests them all once, in front of the loop.
    """

    def __init__(self, loop: Loop, premises: list[Size]) -> None:
        counter = number(loop.trip)
        if counter is None:
            raise Unsuitable
        self.trip, self.counter, self.count = loop.trip, counter, given_positive(trip_count(loop))
        self.home, self.premises = op.current().region, premises

    def at(self, size: Size, trip: Size) -> Size:
        return at_trip(size, self.trip, trip)

    def is_linear(self, size: Size) -> bool:
        start = self.at(size, 0)
        step = self.at(size, 1) - start
        return isinstance(step, int) and start + step * self.counter == size and is_visible([start], self.home)

    def slope(self, size: Size) -> int:
        step = self.at(size, 1) - self.at(size, 0)
        assert isinstance(step, int)
        return step

    def least(self, size: Size) -> Size:
        return self.at(size, 0 if self.slope(size) >= 0 else self.count - 1)

    def most(self, size: Size) -> Size:
        return -self.least(-size)

    def hull(self, span: Span) -> Span:
        """All that `span` covers on some trip."""
        return Span(self.least(span.start), self.most(span.stop))

    def moves(self, span: Span) -> bool:
        """Whether it keeps its length, and not its place."""
        return self.slope(span.start) == self.slope(span.stop) != 0

    def is_ragged(self, span: Span) -> bool:
        return self.slope(span.length) != 0

    def linear(self, size: Size | None) -> Size:
        """`size`, on the premise that no bound which follows the trip number is clamped."""
        if size is None:
            raise Unsuitable
        total: Size = 0
        for monomial, factor in size.terms.items() if isinstance(size, Dim) else [(frozenset(), size)]:
            term: Size = factor
            for atom, power in monomial:
                for _ in range(power):
                    term = term * self._unclamped(atom)
            total = total + term
        insist(self.is_linear(total))
        return total

    def _unclamped(self, atom: dims.Atom) -> Size:
        if not isinstance(atom, dims.Derived) or self.at(dims.of(atom), 0) == dims.of(atom):
            return dims.of(atom)
        insist(atom.function != "floordiv")
        chosen, *others = sorted(map(self.linear, atom.operands), key=lambda x: (not self.slope(x), x == 0, str(x)))
        for other in others:
            if atom.function != "min":
                self.require(chosen - other)
            if atom.function != "max":
                self.require(other - chosen)
        return chosen

    def require(self, size: Size) -> None:
        """Make it a premise that `size` is negative on no trip."""
        least = self.least(size)
        insist(not self.is_certain(-1 - least))
        self.premises += [least, self.at(size, 0)]  # which cannot have wrapped around

    def equate(self, a: Size, b: Size) -> None:
        insist(not self.slope(a - b))
        self.require(a - b)
        self.require(b - a)

    def is_certain(self, size: Size) -> bool:
        spare = self.count - 2
        with op.current().inside(self.home):
            known = op.current().is_nonnegative
            return known(size) or (
                isinstance(spare, Dim) and (bounds.is_nonnegative(size, [spare]) or known(size - spare))
            )

    def contains(self, outer: Box, inner: Box, shape: Iterable[Size]) -> bool:
        return all(
            a == Span(0, size) or all(self.is_certain(self.least(gap)) for gap in (b.start - a.start, a.stop - b.stop))
            for a, b, size in zip(outer, inner, shape)
        )

    def are_apart(self, a: Box, b: Box) -> bool:
        """Whether the two share nothing on one trip."""
        return self._are_apart(a, b, [(0, 0), (self.count - 1, self.count - 1)])

    def is_past(self, earlier: Box, later: Box) -> bool:
        """Whether `later` shares nothing with what `earlier` was on any trip before."""
        return self._are_apart(earlier, later, [(0, 1), (0, self.count - 1), (self.count - 2, self.count - 1)])

    def _are_apart(self, a: Box, b: Box, corners: list[tuple[Size, Size]]) -> bool:
        """A linear gap that is open at the corners of a set of pairs of trips is open for all of them."""
        return any(
            all(self.is_certain(self.at(y.start, t) - self.at(x.stop, s)) for s, t in corners)
            or all(self.is_certain(self.at(x.start, s) - self.at(y.stop, t)) for s, t in corners)
            for x, y in zip(a, b)
        )
