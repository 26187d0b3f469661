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
from py2onnx.passes.loops.flat.attempt import LAST_RESORT, Attempt, expect
from py2onnx.passes.loops.flat.resuming import resumed
from py2onnx.passes.loops.flat.sinks import Sink, in_order
from py2onnx.passes.loops.flat.trips import Trips
from py2onnx.passes.loops.traversal import dependents
from py2onnx.passes.simplify.loops import no_rows

_FEWEST_TRIPS = 128  # for which it is worth trying
_CELLS_OF_A_TRIP = 64  # with more, trips that write many cells each do better to copy the array
_FIRST_STRETCH = 4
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
    assert loop.count is not None
    count, types = Tensor(loop.count), [slot.parameter.type for slot in loop.carried]
    expect(count.const is None or count.const >= _FEWEST_TRIPS)
    expect(all(isinstance(type_, TensorType) and is_visible(type_.shape) for type_ in types))
    expect(all(is_small(scan.result) for scan in loop.scanned) and _has_far_reads(loop))
    size = sum(Tensor(slot.initial).size for slot in loop.carried)
    longest = size + _LONGEST_STRETCH

    def stretch(made: Tensor, start: Tensor, width: Tensor, *old: Tensor) -> Any:
        numbers = op.arange(op.Min(width, count - start)) + start
        attempt = Attempt.on(loop, op.tensor(numbers.size_of(0)))
        state = {slot: x.value for slot, x in zip(loop.carried, old)}
        trips = Trips.through(loop, numbers, state, attempt, guessing=True)
        sinks = {slot: trips.body.sinks[slot.parameter] for slot in loop.carried if slot.parameter in trips.body.sinks}
        expect(any(sink.reads for sink in sinks.values()) and not any(sink.pieces for sink in sinks.values()))
        taken = op.Min(*(_first_stale(sink, trips) for sink in sinks.values() if sink.reads), trips.count)
        new = [
            sinks[slot].scattered(attempt, taken) if slot in sinks else trips.stacks[slot.result][taken - 1].value
            for slot in loop.carried
        ]
        for scan, rows in zip(loop.scanned, old[len(loop.carried) :]):
            new.append(op.Concat([rows, trips.even(scan.result)[:taken]], 0).value)
        op.current().location = loop.node.location
        ok, (end, *new) = attempt.finish([(start + taken).value, *new], [x.value for x in (start, *old)])
        stop = Tensor(end)
        pays = (made - _FREE_STRETCHES) * _TRIPS_OF_A_STRETCH < stop
        return op.And(op.And(ok, pays), stop < count), [stop, op.Min(2 * (stop - start) + 2, longest), *new], []

    empty = [no_rows(scan.result.type.dtype, scan.result.type.shape) for scan in loop.scanned]
    first = [op.tensor(0, np.int64), op.tensor(_FIRST_STRETCH, np.int64), *(x.initial for x in loop.carried), *empty]
    is_wide = any(x.op == "Loop" or (x.op == "ScatterND" and not is_small(operands(x)[1])) for x in loop.body.walk())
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


def _first_stale(sink: Sink, trips: Trips) -> Tensor:
    """The first trip that read a cell which an earlier one wrote, or the number of trips."""
    expect(sink.updates)
    places, _, writers = in_order(sink.updates, by_trip=True)
    never = op.full([Tensor(sink.initial).size_of(0)], 1, np.int32) * trips.count.astype(np.int32)
    earliest = op.ScatterND(never, places[::-1], writers.astype(np.int32)[::-1])  # the last write stays
    stale = [op.Where(op.Gather(earliest, at).astype(np.int64) < by, by, trips.count) for at, by in sink.reads]
    return op.ReduceMin(op.Concat([*stale, op.Unsqueeze(trips.count, [0])]), keepdims=0)
