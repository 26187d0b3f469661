"""The trips of a rectangular nest of loops, numbered in order, and the cells of a table that they write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from py2onnx import ops as op
from py2onnx.ir import Size, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import readers
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import at_trip, compute, given_positive, is_visible, number
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.premises import insist
from py2onnx.passes.loops.speculation import Read, trip_count


class Nest:
    """`depth` loops, each of which hands all that it carries to the next, and back."""

    def __init__(self, loop: Loop, depth: int) -> None:
        self.levels = [loop]
        self.chains = {slot: [slot] for slot in loop.carried}  # the slots of all levels, for each of the outermost
        for _ in range(depth - 1):
            self._descend(self.levels[-1])
        self.trips = [level.trip for level in self.levels]
        self.counts = [given_positive(trip_count(level)) for level in self.levels]
        inner = {level.node for level in self.levels}
        self.nodes = [node for level in self.levels for node in level.body.nodes if node not in inner]

    def _descend(self, outer: Loop) -> None:
        loops = [Loop(node) for node in outer.body.nodes if node.op == "Loop" and not node.attributes.get(PLAIN)]
        insist(len(loops) == 1 and not outer.scanned and len(loops[0].slots) == len(outer.slots))
        slots, uses = {(slot.initial, slot.output): slot for slot in loops[0].carried}, readers(outer.body)
        for chain in self.chains.values():
            own: Carried = chain[-1]
            insist((own.parameter, own.result) in slots and len(uses[own.result]) == 1)
            insist(own.parameter.type.rank or len(uses[own.parameter]) == 1)
            chain.append(slots[own.parameter, own.result])
        self.levels += loops

    @property
    def count(self) -> Size:
        return prod(self.counts)


def batch_of(trips: Sequence[Value], counts: Sequence[Size]) -> Batch:
    """All trips of a nest, in order."""
    batch, sizes = Batch(compute(prod(counts))), list(map(compute, counts))
    for level, trip in enumerate(trips):
        numbers = op.Unsqueeze(op.arange(sizes[level]), range(1, len(trips) - level))
        batch.stacks[trip] = op.Reshape(op.Expand(numbers, sizes), [batch.count]) if trips[1:] else numbers
    return batch


@dataclass(frozen=True)
class Lattice:
    """The cells `starts + sum(steps[level] * trips[level])`, in an array of this `shape`."""

    starts: tuple[Size, ...]
    steps: tuple[tuple[int, ...], ...]
    shape: tuple[Size, ...]

    @classmethod
    def of(cls, place: Sequence[Size], nest: Nest, shape: tuple[Size, ...]) -> Lattice:
        starts, steps = list(place), []
        for trip in nest.trips:
            slopes = [at_trip(size, trip, 1) - at_trip(size, trip, 0) for size in starts]
            steps.append(tuple(slope for slope in slopes if isinstance(slope, int)))
            insist(len(steps[-1]) == len(place))
            starts = [size - slope * (number(trip) or 0) for size, slope in zip(starts, slopes)]
        insist(is_visible(starts))
        return cls(tuple(starts), tuple(steps), shape)

    @property
    def moves(self) -> bool:
        return any(map(any, self.steps))

    def axes(self) -> list[int]:
        """For each level, an axis that it alone walks along, cell by cell. So no two trips meet."""
        columns = list(enumerate(zip(*self.steps)))
        found = [
            [axis for axis, column in columns if abs(column[k]) == sum(map(abs, column)) == 1]
            for k in range(len(self.steps))
        ]
        insist(all(found))
        return [axes[0] for axes in found]

    def premises(self, counts: Sequence[Size]) -> list[Size]:
        """What is not negative if all cells lie inside the array."""
        found = []
        for start, length, column in zip(self.starts, self.shape, zip(*self.steps)):
            low, high = (start + sum(pick(step, 0) * (n - 1) for step, n in zip(column, counts)) for pick in (min, max))
            found += [start, length - 1 - start, low, length - 1 - high]
        return found

    def flat(self, place: Sequence[Size]) -> Tensor:
        return compute(sum(index * prod(self.shape[axis + 1 :]) for axis, index in enumerate(place)))

    def at(self, trips: Sequence[Tensor]) -> Tensor:
        return sum((numbers * self.flat(steps) for numbers, steps in zip(trips, self.steps)), self.flat(self.starts))

    def lags(self, read: Read) -> list[Size | None]:
        """For each level, how many of its trips earlier the cell of `read` is written, if that never changes."""
        gaps = [None if a is None else b - a for a, b in zip(read.place, read.table.place)]
        if len(gaps) != len(self.starts):
            return [None] * len(self.steps)
        lags = [
            gap * steps[axis] if (gap := gaps[axis]) is not None and is_visible([gap]) else None
            for axis, steps in zip(self.axes(), self.steps)
        ]
        others = (axis for axis in range(len(gaps)) if axis not in self.axes())
        is_on_it = all(
            gaps[axis] == sum((lag or 0) * steps[axis] for lag, steps in zip(lags, self.steps)) for axis in others
        )
        return lags if is_on_it else [None] * len(self.steps)

    def misses(self, read: Read) -> bool:
        """Whether `read` is sure to lie beside all cells: on a side of the first that no trip moves towards."""
        known = op.current().is_nonnegative
        return len(read.place) == len(self.starts) and any(
            index is not None
            and known(index)
            and ((max(column) <= 0 and known(index - start - 1)) or (min(column) >= 0 and known(start - index - 1)))
            for index, start, column in zip(read.place, self.starts, zip(*self.steps))
        )
