"""Lists of arrays that are only ever concatenated, so that it does not matter where one item ends."""

from __future__ import annotations

from functools import partial

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, SequenceType, TensorType, Value, dims
from py2onnx.ir.loops import ENTERED, PLAIN, Carried, Loop
from py2onnx.ir.queries import is_true, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import is_visible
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


def join_as_it_goes(graph: Graph) -> bool:
    """Loop(items.append(x)) -> Loop(items.append(concatenate(Loop(group.append(x)))))

    Each append copies the list, so the lists are kept short.
    """
    return rewrite(graph, "Loop", partial(_group_trips, joined=joined_lists(graph)))


def _group_trips(node: Node, joined: dict[Value, int]) -> bool:
    loop, level = Loop(node), node.attributes.get(_LEVEL, _LEVELS)
    lists = {slot: joined[slot.output] for slot in loop.carried if slot.output in joined}
    lists = {slot: axis for slot, axis in lists.items() if _can_join_early(loop, slot, axis)}
    if not lists or not level or node.attributes.get(PLAIN) or not has_room(node):
        return False
    if not all(is_visible(scan.output.type.shape[1:]) for scan in loop.scanned):
        return False
    with only_if_entered(loop):
        _split(loop, lists, level)
    return True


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


def _split(loop: Loop, lists: dict[Carried, int], level: int) -> None:
    builder, node, trip = op.current(), loop.node, loop.trip
    count, scans = loop.count, [scan.output for scan in loop.scanned]
    groups = None if count is None else (op.Div(op.Sub(count, 1), _GROUP) + 1).value
    chunks = [op.SequenceEmpty(x.type.dtype, (None, *x.type.shape[1:])) for x in scans]
    inputs = [groups, loop.condition, *(slot.initial for slot in loop.carried), *chunks]
    outputs = [*(slot.output for slot in loop.carried), *(Value(x.type) for x in chunks)]
    with builder.inside(Region(builder.region)) as outer:
        first = op.Mul(outer.add_parameter(fresh_like(trip)), _GROUP)
        state = {slot: outer.add_parameter(fresh_like(slot.parameter)) for slot in loop.carried}
        chunks = [outer.add_parameter(Value(x.type)) for x in chunks]
        loop.count = op.tensor(_GROUP if count is None else op.Min(op.Sub(count, first), _GROUP)).value
        loop.trip, go_on = fresh_like(trip), op.tensor(True).value
        for slot, parameter in state.items():
            slot.initial = op.SequenceEmpty(parameter.type.dtype, parameter.type.shape) if slot in lists else parameter
            slot.output = fresh_like(slot.output)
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


def _extended(items: Value, group: Value, axis: int) -> Value:
    filled = op.SequenceLength(group) > 0
    result: Value = op.cond(filled, lambda: op.SequenceInsert(items, op.ConcatFromSequence(group, axis)), lambda: items)
    return result
