"""Each change of a list copies it. So a loop that appends goes in groups of trips, whose items are joined into one.

That will do for a list that is only ever concatenated. Any other is cut into its items again after the loop.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, SequenceType, TensorType, Value, dims
from py2onnx.ir.editing import add_output
from py2onnx.ir.loops import ENTERED, PLAIN, Carried, Loop
from py2onnx.ir.queries import is_true, made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import compute_shape, is_visible, number
from py2onnx.passes.loops.chunking import fresh_like
from py2onnx.passes.loops.traversal import has_room, only_if_entered, rewrite

_GROUP = 32  # trips whose items are joined into one
_LEVEL = "level"  # an attribute of a Loop: how often it may still be split into groups
_LEVELS = 2


def joined_lists(graph: Graph) -> dict[Value, int]:
    """The outputs of `Loop` and `If` that are such lists, each with the axis along which it is joined."""
    nodes = [node for node in graph.body.walk() if node.regions]
    lists = [x for node in nodes for x in node.outputs if isinstance(x.type, SequenceType)]
    uses = readers(graph.body) if lists else {}
    branches = {arm: node for node in nodes if node.op == "If" for arm in node.regions}

    def axes(value: Value) -> set[int | None]:
        found: set[int | None] = set()
        for reader in uses[value]:
            if isinstance(reader, Region) and reader in branches:
                outputs = [x for x, result in zip(branches[reader].outputs, reader.results) if result is value]
                found.update(*map(axes, outputs))
            elif isinstance(reader, Node) and reader.op == "ConcatFromSequence" and not reader.attributes["new_axis"]:
                found.add(reader.attributes["axis"])
            else:
                found.add(None)
        return found

    choices = {value: axes(value) for value in lists}
    return {value: axis for value, found in choices.items() if len(found) == 1 for axis in found if axis is not None}


def cut_afterwards(graph: Graph) -> bool:
    """Loop(items.append(x)) -> split(concatenate(Loop(items.append(x))), their widths)"""
    return rewrite(graph, "Loop", partial(_note_widths, joined=joined_lists(graph)))


def _note_widths(node: Node, joined: dict[Value, int]) -> bool:
    loop = Loop(node)
    is_short = (count := number(loop.count)) is not None and op.current().is_nonnegative(_GROUP**2 - count)
    for slot in () if is_short or node.attributes.get(PLAIN) else loop.carried:
        type_, start = slot.parameter.type, made_by(slot.initial, "SequenceEmpty", "SequenceConstruct")
        axes = [axis for axis, size in enumerate(type_.shape) if not is_visible([size])]
        if start is None or slot.output in joined or len(axes) != 1 or not _can_join_early(loop, slot, axes[0]):
            continue
        [axis], output = axes, slot.output
        # With an item of no width, there is always something to concatenate.
        shape = [0 if at == axis or n is None else dims.maximum(n, 0) for at, n in enumerate(type_.shape)]
        nothing = op.full(compute_shape(shape), 0, type_.dtype)
        first = [op.Shape(x, axis, axis + 1) for x in operands(start)] or [op.tensor(np.zeros(0, np.int64))]
        widths = loop.carry(op.SequenceConstruct([op.Concat(first, 0)]))
        widths.parameter.type = widths.output.type = SequenceType(np.dtype(np.int64), (None,))
        widths.result = _alongside(slot.result, {slot.parameter: widths.parameter}, axis)
        slot.initial, slot.output = op.SequenceConstruct([*operands(start), nothing]), Value(output.type)
        op.current().add(loop.store())
        data = op.ConcatFromSequence(slot.output, axis)
        define(output, op.SplitToSequence(data, op.ConcatFromSequence(widths.output), axis))
        return True
    return False


def _alongside(items: Value, known: dict[Value, Value], axis: int) -> Value:
    """The list of widths that goes with one version of a list."""
    if items not in known:
        node, region, type_ = items.node, items.region, next(iter(known.values())).type
        assert node is not None and region is not None
        if node.op == "If":
            for arm in node.regions:
                result = _alongside(arm.results[node.outputs.index(items)], known, axis)
                arm.results.append(result)
            known[items] = add_output(node, region, type_)
        else:
            earlier = _alongside(operands(node)[0], known, axis)
            with before(node, region):
                known[items] = op.SequenceInsert(earlier, op.Shape(operands(node)[1], axis, axis + 1))
    return known[items]


def join_as_it_goes(graph: Graph, also_reads: bool = False) -> bool:
    """Loop(items.append(x)) -> Loop(items.append(concatenate(Loop(group.append(x)))))

    With `also_reads`, a loop over the pieces of an array goes in groups too, since its gradient builds such a list.
    """
    return rewrite(graph, "Loop", partial(_group_trips, joined=joined_lists(graph), also_reads=also_reads))


def _group_trips(node: Node, joined: dict[Value, int], also_reads: bool) -> bool:
    loop, level = Loop(node), node.attributes.get(_LEVEL, _LEVELS)
    lists = {slot: joined[slot.output] for slot in loop.carried if slot.output in joined}
    lists = {slot: axis for slot, axis in lists.items() if _can_join_early(loop, slot, axis)}
    picks = [x for x in loop.body.nodes if also_reads and _picks_its_piece(x, loop)]
    if not (lists or picks) or not level or node.attributes.get(PLAIN) or not has_room(node):
        return False
    if not all(is_visible(scan.output.type.shape[1:]) for scan in loop.scanned):
        return False
    with only_if_entered(loop):
        _split(loop, lists, picks, level)
    return True


def _picks_its_piece(node: Node, loop: Loop) -> bool:
    cut = made_by(node.inputs[0], "SplitToSequence") if node.op == "SequenceAt" else None
    is_ragged = cut is not None and [x.type.rank for x in operands(cut)[1:]] == [1]
    return is_ragged and node.inputs[1] is loop.trip and operands(node)[0].region is not loop.body


def _can_join_early(loop: Loop, slot: Carried, axis: int) -> bool:
    """Whether the body only appends to the list, and items that are sure to fit together."""
    uses, versions = readers(loop.body), [slot.parameter]
    branches = {arm: node for node in loop.body.walk() if node.op == "If" for arm in node.regions}
    for version in versions:
        for reader in uses[version]:
            if isinstance(reader, Node) and reader.op == "SequenceInsert" and len(reader.inputs) == 2:
                versions += [x for x in reader.outputs if x not in versions]
            elif isinstance(reader, Region) and reader in branches:
                pairs = zip(branches[reader].outputs, reader.results)
                versions += [x for x, result in pairs if result is version and x not in versions]
            elif reader is not loop.body or version is not slot.result or uses[version].count(reader) > 1:
                return False
    sources = [x for arm, node in branches.items() for x, y in zip(arm.results, node.outputs) if y in versions]
    others = [size for at, size in enumerate(slot.parameter.type.shape) if at != axis]
    return all(x in versions for x in (slot.result, *sources)) and is_visible(others)


def _split(loop: Loop, lists: dict[Carried, int], picks: list[Node], level: int) -> None:
    builder, node, trip = op.current(), loop.node, loop.trip
    count, scans = loop.count, [scan.output for scan in loop.scanned]
    groups = None if count is None else (op.Div(op.Sub(count, 1), _GROUP) + 1).value
    chunks = [op.SequenceEmpty(x.type.dtype, (None, *x.type.shape[1:])) for x in scans]
    inputs = [groups, loop.condition, *(slot.initial for slot in loop.carried), *chunks]
    outputs = [*(slot.output for slot in loop.carried), *(Value(x.type) for x in chunks)]
    cuts = {pick: cut for pick in picks if (cut := operands(pick)[0].node)}
    coarse = {pick: _in_groups(cut) for pick, cut in cuts.items()}
    with builder.inside(Region(builder.region)) as outer:
        first = op.Mul(group := outer.add_parameter(fresh_like(trip)), _GROUP)
        state = {slot: outer.add_parameter(fresh_like(slot.parameter)) for slot in loop.carried}
        chunks = [outer.add_parameter(Value(x.type)) for x in chunks]
        loop.count = op.tensor(_GROUP if count is None else op.Min(op.Sub(count, first), _GROUP)).value
        loop.trip, go_on = fresh_like(trip), op.tensor(True).value
        for pick, cut in cuts.items():
            piece, widths = op.SequenceAt(coarse[pick], group, pick.failure), Tensor(operands(cut)[1])
            pick.inputs = [op.SplitToSequence(piece, widths[first : first + _GROUP], cut.attributes["axis"]), loop.trip]
        for slot, parameter in state.items():
            slot.initial = op.SequenceEmpty(parameter.type.dtype, parameter.type.shape) if slot in lists else parameter
            slot.output = fresh_like(slot.parameter)
        if not is_true(loop.go_on):
            flag = loop.carry(go_on)
            flag.result, loop.condition, go_on = loop.go_on, go_on, flag.output
        for scan in loop.scanned:
            scan.output = Value(TensorType(scan.output.type.dtype, (dims.fresh(), *Tensor(scan.output).dims[1:])))
        node.attributes = {**node.attributes, _LEVEL: 0}
        builder.add(loop.store())
        outer.results = [go_on]
        outer.results += [_extended(state[x], x.output, lists[x]) if x in lists else x.output for x in state]
        outer.results += [op.SequenceInsert(parts, scan.output) for parts, scan in zip(chunks, loop.scanned)]
    with before(None, loop.body):
        define(trip, op.Add(first, loop.trip))
    builder.add(Node("Loop", inputs, outputs, {ENTERED: True, _LEVEL: level - 1}, [outer], node.location))
    for stack, parts in zip(scans, outputs[len(state) :]):
        define(stack, op.ConcatFromSequence(parts))


def _in_groups(cut: Node) -> Value:
    data, widths = map(Tensor, operands(cut))
    padded = op.Pad(widths, [0, -widths.size_of(0) % _GROUP])
    return op.SplitToSequence(data, op.ReduceSum(op.Reshape(padded, [-1, _GROUP]), [1], 0), cut.attributes["axis"])


def _extended(items: Value, group: Value, axis: int) -> Value:
    filled = op.SequenceLength(group) > 0
    result: Value = op.cond(filled, lambda: op.SequenceInsert(items, op.ConcatFromSequence(group, axis)), lambda: items)
    return result
