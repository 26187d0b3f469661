"""A loop whose every trip works on one entry of a dict, a set or some arrays, under a key that no entry decides.

Trips with different keys do not meet. So the keys are computed first and sorted, and then all entries make their first
step at once, then their second, and so on. A dict is a list of keys beside lists of values. Where each key will stand
in them is foreseen, on the guess that a trip adds its key if it is missing, and every trip checks its part of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import contains, is_small, operands, readers, reads
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import number, progression
from py2onnx.passes.loops.flat.attempt import Attempt, UnsuitableError, expect
from py2onnx.passes.loops.flat.entries import EntryStep
from py2onnx.passes.loops.flat.rounds import in_rounds
from py2onnx.passes.loops.flat.searching import KEYS_OF_A_SEARCH, first_positions, is_key, sort
from py2onnx.passes.loops.flat.segments import Segments
from py2onnx.passes.loops.flat.sinks import is_place
from py2onnx.passes.loops.flat.trips import Trips

_FEWEST_TRIPS = 64  # that pay for the sorting


@dataclass
class _Forecast:
    """For each trip."""

    keys: list[Tensor]  # a tuple's parts
    places: Tensor  # of its entry, or -1 if it uses none
    lengths: Tensor  # of the lists when it starts, and then their last length


def by_key(loop: Loop, attempt: Attempt) -> list[Value]:
    """The outputs of the loop, unless the attempt gives up."""
    assert loop.count is not None
    count, columns = Tensor(loop.count), [slot for slot in loop.carried if slot.parameter.type.rank]
    counters = [slot for slot in loop.carried if slot not in columns]
    expect(columns and all(isinstance(x.parameter.type, TensorType) and x.parameter.type.rank == 1 for x in columns))
    expect(all(slot.parameter.type.dtype == np.int64 for slot in counters))
    expect((count.const is None or count.const >= _FEWEST_TRIPS) and all(is_small(x.result) for x in loop.scanned))
    path = _path_to_first_use(loop.body, {slot.parameter for slot in columns})
    parts = _parts_of_the_key(loop, columns, path[-1])
    fields = list(parts)
    is_dict, size = path[-1].op == "Equal", op.tensor(Tensor(fields[0].initial).size_of(0))
    expect(is_dict or (not counters and _uses_one_index(loop, columns, path[-1])))
    expect(all(map(is_key, parts.values())))
    step = EntryStep(loop, columns, fields)
    expect(is_dict == bool(step.searched))

    attempt.require(op.And(count >= _FEWEST_TRIPS, size // KEYS_OF_A_SEARCH <= count if is_dict else True))
    attempt.require_room(count, 1, indexed=False)
    for slot in loop.carried:  # a dict's lists and its length agree
        attempt.require(op.equal(Tensor(slot.initial).size_of(0) if slot in columns else slot.initial, size))
    attempt.settle()
    for slot, part in step.searched.items():  # several dicts must have the same keys
        attempt.require(op.Equal(*(Tensor(x.initial).astype(np.int64) for x in (slot, fields[part]))))
    trips = Trips.of(loop.body, {loop.trip: op.arange(count)}, attempt)
    trips = _up_to(trips, loop.body, path)
    rows, keys = trips.trips, [trips.even(part).astype(np.int64) for part in parts.values()]
    if is_dict:
        places, is_new = _places([Tensor(slot.initial) for slot in fields], keys)
    else:
        attempt.require_inside(keys[0], size)
        places, is_new = op.Where(keys[0] < 0, keys[0] + size, keys[0]), op.full(rows.shape, 0, np.int64)
    attempt.settle()
    lengths = op.CumSum(op.Concat([op.Unsqueeze(size, [0]), _spread(is_new, rows, count, 0)]))
    forecast = _Forecast([_spread(x, rows, count, 0) for x in keys], _spread(places, rows, count, -1), lengths)
    results, stacks = _run(step, forecast, [Tensor(slot.initial) for slot in columns], attempt)
    final = dict(zip(columns, results))
    return [final.get(slot, lengths[-1]).value for slot in loop.carried] + [x.value for x in stacks]


def _path_to_first_use(region: Region, columns: set[Value]) -> list[Node]:
    """The branches around the first node that looks into one of `columns`, and that node."""
    for node in region.nodes:
        if node.op in ("Equal", "Gather") and len(columns.intersection(node.inputs)) == 1:
            return [node]
        if node.op != "Shape" and not columns.isdisjoint(reads(node)):
            arms = [arm for arm in node.regions if any(not columns.isdisjoint(reads(x)) for x in arm.nodes)]
            expect(node.op == "If" and len(arms) == 1)
            return [node, *_path_to_first_use(arms[0], columns)]
    raise UnsuitableError


def _uses_one_index(loop: Loop, columns: list[Carried], first: Node) -> bool:
    uses, index = readers(loop.body), operands(first)[1]
    picks = [x for slot in columns for x in uses[slot.parameter] if isinstance(x, Node) and x.op == "Gather"]
    places = [operands(node)[1] for node in loop.body.walk() if node.op == "ScatterND"]
    if op.current().region.sees(index) or progression(number(index), loop.trip):  # other passes are better at those
        return False
    return all(x.inputs[1] is index for x in picks) and all(is_place(x, [index], True) for x in places)


def _parts_of_the_key(loop: Loop, columns: list[Carried], first: Node) -> dict[Carried, Value]:
    """The list that `first` looks into, with the key. A tuple has a list for each part, and `And` joins the hits."""
    uses, nodes, hits = readers(loop.body), [first], first.outputs[0]
    while first.op == "Equal" and isinstance(both := next(iter(uses[hits]), None), Node) and both.op == "And":
        nodes += [x.node for x in operands(both) if x is not hits and x.node and x.node.op == "Equal"]
        hits = both.outputs[0]
    slots = {slot.parameter: slot for slot in columns}
    return {slots[x]: y for node in nodes for x, y in permutations(operands(node)) if x in slots}


def _up_to(trips: Trips, region: Region, path: Sequence[Node]) -> Trips:
    """The trips that get to the end of `path`, with all that they compute on the way from no entry."""
    for node in region.nodes[: region.nodes.index(path[0])]:
        inside = {x for arm in node.regions for inner in arm.walk() for x in inner.outputs}
        if all(x in inside or trips.knows(x) for x in reads(node)):
            trips.run(node)
        else:
            expect(not contains(node, {"Check"}))  # later nodes may rely on it
    if len(path) == 1:
        return trips
    arm = next(arm for arm in path[0].regions if path[1] in arm.nodes)
    return _up_to(trips.enter(path[0], arm)[1], arm, path[1:])


def _places(old: Sequence[Tensor], keys: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Where each key stands once the missing ones have been appended to `old`, and 1 for those that are appended."""
    size, (first, *others) = old[0].size_of(0), map(first_positions, old, keys)
    for other in others:
        first = first_positions(first * first.size_of(0) + other)
    positions = op.arange(first.size_of(0))
    is_kept = op.Or(op.Equal(first, positions), positions < size).astype(np.int64)
    return op.Gather(op.CumSum(is_kept) - 1, first)[size:], is_kept[size:]


def _spread(x: Tensor, rows: Tensor, count: Tensor, elsewhere: int) -> Tensor:
    return op.ScatterND(op.full([count], elsewhere, np.int64), op.Unsqueeze(rows, [1]), x)


def _run(
    step: EntryStep, forecast: _Forecast, columns: list[Tensor], attempt: Attempt
) -> tuple[list[Tensor], list[Tensor]]:
    """The lists after all trips, and the stacks of what the loop scans."""
    places, lengths, numbers = forecast.places, forecast.lengths, op.arange(forecast.places.size_of(0))
    order, is_first = sort(op.Where(places < 0, -1 - numbers, places))  # a trip with no entry is a run of its own
    offsets = op.Gather(op.NonZero(is_first), 0)
    widths = op.Concat([offsets[1:], op.shape_tensor([order.size_of(0)])]) - offsets
    runs = Segments(widths, offsets, op.CumSum(is_first.astype(np.int64)) - 1)
    own = op.Gather(places, op.Gather(order, offsets))
    padded = [op.Pad(x, [0, lengths[-1] - x.size_of(0) + 1]) for x in columns]  # the place -1 is a spare one

    def make(attempt: Attempt, chosen: Tensor, turn: Tensor, cells: Sequence[Tensor]) -> list[Tensor]:
        rows = op.Gather(order, op.Gather(offsets, chosen) + turn)
        known = [rows, *(op.Gather(x, rows) for x in (places, lengths[:-1], lengths[1:], *forecast.keys)), *cells]
        trips = Trips.of(step.region, dict(zip(step.region.parameters, known)), attempt, guessing=True)
        for node in step.region.nodes:
            trips.run(node)
        return [trips.even(x) for x in step.region.results]

    left = step.region.results[len(columns) :]
    cells, stacks = in_rounds(attempt, runs, [op.Gather(x, own) for x in padded], left, make)
    results = [op.ScatterND(x, op.Unsqueeze(own, [1]), new)[:-1] for x, new in zip(padded, cells)]
    return results, [op.ScatterND(x, op.Unsqueeze(order, [1]), x) for x in stacks]
