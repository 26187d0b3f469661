"""A loop that reads cells of an array which it also writes, a stretch of trips at a time.

All trips of a stretch read the array as the stretch found it. They count up to the first that read a cell which an
earlier one wrote, and the next stretch starts there. So the array is copied once for a stretch, not for each trip.
Where the stretches stay short, or a trip may fail, the loop itself does the rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import TensorType, Value
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, is_small, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import is_visible, number, progression
from py2onnx.passes.loops.flat.attempt import LAST_RESORT, Attempt, UnsuitableError, expect
from py2onnx.passes.loops.flat.resuming import resumed
from py2onnx.passes.loops.flat.sinks import Sink
from py2onnx.passes.loops.flat.trips import Trips
from py2onnx.passes.loops.traversal import dependents
from py2onnx.passes.simplify.loops import no_rows

_FEWEST_TRIPS = 128  # for which it is worth trying
_CELLS_OF_A_TRIP = 64  # with more, trips that write many cells each do better to copy the array
_SHORTEST_WIDE_STRETCH, _SHORTEST_STRETCH = 4, 128  # trips; that many narrow ones cost less than the nodes do
_LONGEST_STRETCH = 4096  # beyond the size of the arrays
_TRIPS_OF_A_STRETCH = 12  # that must count, on average, for it to be quicker than the loop
_FREE_STRETCHES = 10
_NEAR = 16  # trips


def skips_on_what_it_wrote(loop: Loop) -> bool:
    """Whether, as in a sieve, cells of a carried array decide if an inner loop that writes is run."""
    inner = [node for node in loop.body.nodes if node.op == "If" and contains(node, {"Loop"})]
    decided = dependents(loop.body, [x.parameter for x in loop.carried if x.parameter.type.rank == 1]) if inner else ()
    return any(node.inputs[0] in decided and contains(node, {"ScatterND"}) for node in inner)


def look_ahead(loop: Loop) -> list[Value]:
    """An inner loop that only adds to cells makes no read stale, so its reads are guessed only if they must be."""
    checkpoint = op.current().checkpoint()
    try:
        return _in_stretches(loop, levels=1)
    except UnsuitableError:
        op.current().rewind(checkpoint)
        expect(any(node.op == "Loop" for node in loop.body.walk()))
        return _in_stretches(loop, levels=2)


def _in_stretches(loop: Loop, levels: int) -> list[Value]:
    assert loop.count is not None
    count, types = Tensor(loop.count), [slot.parameter.type for slot in loop.carried]
    expect(count.const is None or count.const >= _FEWEST_TRIPS)
    expect(all(isinstance(type_, TensorType) and is_visible(type_.shape) for type_ in types))
    expect(all(is_small(scan.result) for scan in loop.scanned) and _has_far_reads(loop))
    size = sum(Tensor(slot.initial).size for slot in loop.carried)
    is_wide = any(x.op == "Loop" or (x.op == "ScatterND" and not is_small(operands(x)[1])) for x in loop.body.walk())
    shortest, longest = _SHORTEST_WIDE_STRETCH if is_wide else _SHORTEST_STRETCH, size + _LONGEST_STRETCH
    # Inner loops that stride through an array meet each other until their strides pass the root of its size.
    free = _FREE_STRETCHES + (op.Sqrt(op.Cast(size, np.float32)).astype(np.int64) if levels > 1 else 0)

    def stretch(made: Tensor, start: Tensor, width: Tensor, *old: Tensor) -> Any:
        numbers = op.arange(op.Min(width, count - start)) + start
        attempt = Attempt.on(loop, op.tensor(numbers.size_of(0)))
        state = {slot: x.value for slot, x in zip(loop.carried, old)}
        trips = Trips.through(loop, numbers, state, attempt, guessing=levels)
        sinks = {slot: trips.body.sinks[slot.parameter] for slot in loop.carried if slot.parameter in trips.body.sinks}
        expect(any(sink.reads for sink in sinks.values()) and not any(sink.pieces for sink in sinks.values()))
        taken = op.Min(*(_first_stale(sink, trips, levels) for sink in sinks.values() if sink.reads), trips.count)
        if levels > 1:  # a trip may be stale by its own writes
            attempt.require(taken > 0)
            attempt.settle()
        new = [
            sinks[slot].scattered(attempt, taken) if slot in sinks else trips.stacks[slot.result][taken - 1].value
            for slot in loop.carried
        ]
        for scan, rows in zip(loop.scanned, old[len(loop.carried) :]):
            new.append(op.Concat([rows, trips.even(scan.result)[:taken]], 0).value)
        op.current().location = loop.node.location
        ok, (end, *new) = attempt.finish([(start + taken).value, *new], [x.value for x in (start, *old)])
        stop = Tensor(end)
        pays = (made - free) * _TRIPS_OF_A_STRETCH < stop
        return (
            op.And(op.And(ok, pays), stop < count),
            [stop, op.Min(2 * (stop - start) + shortest // 2, longest), *new],
            [],
        )

    empty = [no_rows(scan.result.type.dtype, scan.result.type.shape) for scan in loop.scanned]
    first = [op.tensor(0, np.int64), op.tensor(shortest, np.int64), *(x.initial for x in loop.carried), *empty]
    fewest = op.Max(size // _CELLS_OF_A_TRIP, _FEWEST_TRIPS) if is_wide else _FEWEST_TRIPS
    (start, _, *state), _ = op.loop(None, count >= fewest, first, stretch)
    rest, results = resumed(loop, start, state)
    rest.attributes[PLAIN] = LAST_RESORT
    return results


def reads_scattered_cells(loop: Loop) -> bool:
    """Whether it reads a carried vector at places that do not advance evenly."""
    return any(x.region is loop.body and not progression(number(x), loop.trip) for x in _indices_read(loop))


def _indices_read(loop: Loop) -> list[Value]:
    arrays = {slot.parameter for slot in loop.carried if slot.parameter.type.rank == 1}
    return [operands(node)[1] for node in loop.body.walk() if node.op == "Gather" and node.inputs[0] in arrays]


def _has_far_reads(loop: Loop) -> bool:
    """Whether it reads cells of a carried vector, and none that is sure to be just what an earlier trip wrote."""
    written = [operands(node)[1].sizes for node in loop.body.walk() if node.op == "ScatterND"]
    indices = _indices_read(loop)
    sizes = [size for size in map(number, indices) if size is not None]
    gaps = [place[0] - size for place in written if place for size in sizes]
    return bool(indices) and not any(isinstance(gap, int) and 0 < abs(gap) <= _NEAR for gap in gaps)


def _first_stale(sink: Sink, trips: Trips, levels: int) -> Tensor:
    """The first trip that read a cell which had been written before, or the number of trips."""
    expect(sink.updates)

    def earliest(writes: list[tuple[Tensor, Tensor]]) -> Tensor:
        places, times = (op.Concat(parts, 0) for parts in zip(*writes))
        never = op.full([Tensor(sink.initial).size_of(0)], np.iinfo(np.int32).max, np.int32)
        return op.ScatterND(never, places, times.astype(np.int32), "min")

    first_trips = earliest([(x.places, x.trips) for x in sink.updates])
    inner = [(x.places, x.steps) for x in sink.updates if x.repeated and levels > 1]
    stale = []
    for at, by, steps in sink.reads:
        is_stale = op.Gather(first_trips, at) < by
        if inner and steps is not None:  # by an earlier trip of the same inner loop
            is_stale = op.Or(is_stale, op.Gather(earliest(inner), at) < steps)
        stale.append(op.Where(is_stale, by, trips.count))
    return op.ReduceMin(op.Concat([*stale, op.Unsqueeze(trips.count, [0])]), keepdims=0)
