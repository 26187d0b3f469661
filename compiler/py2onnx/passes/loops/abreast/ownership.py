"""A nest in which trip `i` touches only `x[i]`, or only `x[:, i]`, gives that part to the trip, and stacks them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value, dims
from py2onnx.ir.editing import replace_node
from py2onnx.ir.loops import PLAIN, Carried, Loop, Scanned
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before, define, move_axis
from py2onnx.ops.sizes import compute, compute_shape, given_positive, is_visible, number, progression
from py2onnx.passes.loops.premises import Unsuitable, are_nonnegative, insist
from py2onnx.passes.loops.speculation import trip_count
from py2onnx.passes.loops.traversal import copy_of, has_room, keeps_its_shape
from py2onnx.passes.loops.versions import follow

_Edit = Callable[[], Tensor | Value]


def hand_out_parts(node: Node) -> bool:
    """Loop(Loop(x[j, i] = f(x[j - 1, i]))) -> x = Transpose(Loop(scan Loop(column[j] = f(column[j - 1]))))"""
    loop = Loop(node)
    tables = [slot for slot in loop.carried if slot.parameter.type.rank]
    if node.attributes.get(PLAIN) or not any(inner.op == "Loop" for inner in loop.body.walk()) or not has_room(node):
        return False
    try:
        count = given_positive(trip_count(loop))
        owned = [_find_part(loop, slot) for slot in tables]
        insist(any(part.is_in_an_inner_loop for part in owned))
        inside = are_nonnegative([count - 1, *(size for part in owned for size in part.premises(count))])
    except Unsuitable:
        return False
    if inside.const is not None and not inside.const:
        return False
    outputs = list(node.outputs)
    values = op.cond(op.Not(inside), lambda: _as_written(node), lambda: _by_parts(loop, owned, count))
    for output, value in zip(outputs, values):
        define(output, value)
    return True


def _as_written(node: Node) -> list[Value]:
    """For subscripts that wrap around or fail."""
    outputs = copy_of(node, {})
    for inner in op.current().region.walk():
        inner.attributes.update({PLAIN: True} if inner.op == "Loop" else {})
    return outputs


def _find_part(loop: Loop, slot: Carried) -> _Part:
    insist(keeps_its_shape(slot))
    parts = []
    for axis in range(slot.parameter.type.rank):
        with suppress(Unsuitable):
            parts.append(_Part(loop, slot, axis))
    insist(parts and all(part.line[1] for part in parts))  # a loop that keeps to one row is given that row first
    return parts[0]


def _by_parts(loop: Loop, owned: list[_Part], count: Size) -> list[Value]:
    slots, builder = loop.slots, op.current()
    for slot in slots:
        slot.output = replace(slot.output, node=None, region=None)
    loop.body.parent = builder.region
    stacks = {}
    for part in owned:
        loop.carried.remove(part.slot)
        part.apply()
        stacks[part] = Tensor(loop.scan(part.slot.result, part.slot.parameter.type.shape))
    builder.add(loop.store())
    written: dict[Carried | Scanned, Value] = {}
    for part, stack in stacks.items():
        start, step = part.line
        places = op.Unsqueeze(op.Range(compute(start), compute(start + count * step), step), [1])
        turned = move_axis(Tensor(part.slot.initial), part.axis, 0)
        written[part.slot] = move_axis(op.ScatterND(turned, places, stack, distinct=1), 0, part.axis).value
    return [written.get(slot, slot.output) for slot in slots]


class _Part:
    """Follows a carried array through the body. It is `Unsuitable` unless each use keeps to one index of `axis`."""

    def __init__(self, loop: Loop, slot: Carried, axis: int) -> None:
        self.loop, self.slot, self.axis = loop, slot, axis
        self._axes = {slot.parameter: axis}  # of each value that still has the axis
        self._indices: set[Size | None] = set()
        self._edits: list[tuple[Node, Region, _Edit]] = []
        self._replacements = 0
        follow(loop.body, self._axes, self._use)
        self.is_in_an_inner_loop = any(made_by(x, "Loop") for x in self._axes)
        insist(self._axes.get(slot.result) == axis and len(self._indices) == 1)
        insist(sum(result in self._axes for result in loop.body.results) == 1)
        born = (symbol.origin for x in self._axes for size in x.type.shape for symbol in dims.symbols(size))
        insist(not any(origin and origin[0] in self._axes for origin in born))  # it would be read at another axis
        line = progression(self._indices.pop(), loop.trip)
        if line is None:
            raise Unsuitable
        self.line = line

    def premises(self, count: Size) -> list[Size]:
        (start, step), length = self.line, Tensor(self.slot.initial).dims[self.axis]
        ends = (start, start + (count - 1) * step)
        return [*ends, *(length - 1 - end for end in ends), length - count]

    def apply(self) -> None:
        """Take the axis out of every value that has it."""
        for value, axis in self._axes.items():
            value.type = TensorType(value.type.dtype, (*Tensor(value).dims[:axis], *Tensor(value).dims[axis + 1 :]))
        for node, region, edit in self._edits:
            with before(node, region):
                new = edit()
            replace_node(node, new.value if isinstance(new, Tensor) else new)
        start, step = self.line
        turned, first = move_axis(Tensor(self.slot.initial), self.axis, 0), compute(start)
        with before(None, self.loop.body):
            define(self.slot.parameter, op.Gather(turned, first + Tensor(self.loop.trip) * step))

    def _use(self, node: Node, region: Region) -> None:
        insist(node.op in _RULES and node.inputs[0] in self._axes)
        self._edits.append((node, region, _RULES[node.op](self, node, *operands(node))))

    def _gather(self, node: Node, x: Value, index: Value) -> _Edit:
        own, axis = self._axes[x], node.attributes["axis"]
        insist(index not in self._axes)
        if axis == own:
            self._indices.add(number(index))
            return lambda: x
        self._axes[node.outputs[0]] = own + (index.type.rank - 1 if axis < own else 0)
        return lambda: op.Gather(x, index, axis - (axis > own), node.failure)

    def _slice(self, node: Node, x: Value, starts: Value, stops: Value, along: Value, *steps: Value) -> _Edit:
        own, axes = self._axes[x], along.sizes or ()
        insist(axes and own not in axes and self._axes.keys().isdisjoint(node.inputs[1:]))
        self._axes[node.outputs[0]] = own
        kept = [axis - (axis > own) for axis in axes if isinstance(axis, int)]
        return lambda: op.Slice(x, starts, stops, kept, *steps)

    def _concat(self, node: Node, *pieces: Value) -> _Edit:
        own, axis = self._axes[pieces[0]], node.attributes["axis"]
        insist(axis != own and all(self._axes.get(piece) == own for piece in pieces))
        self._axes[node.outputs[0]] = own
        return lambda: op.Concat(pieces, axis - (axis > own))

    def _transpose(self, node: Node, x: Value) -> _Edit:
        own, order = self._axes[x], list(node.attributes["perm"])
        self._axes[node.outputs[0]] = order.index(own)
        return lambda: op.Transpose(x, [axis - (axis > own) for axis in order if axis != own])

    def _scatter(self, node: Node, x: Value, places: Value, new: Value) -> _Edit:
        own, depth = self._axes[x], places.type.shape[-1]
        insist(isinstance(depth, int) and places not in self._axes and node.attributes["reduction"] == "none")
        assert isinstance(depth, int)
        self._axes[node.outputs[0]] = own
        if own >= depth:
            insist(self._axes.get(new) == own - depth + places.type.rank - 1)
            return lambda: op.ScatterND(x, places, new, failure=node.failure)
        indices = list(places.sizes or ())
        insist(indices and new not in self._axes)
        self._indices.add(indices.pop(own))
        if not indices:
            self._replacements += new.type.rank > 0  # a row that is replaced unread would take its errors with it
            insist(self._replacements <= 1)
            return lambda: new

        def write() -> Tensor:
            others = [axis for axis in range(depth) if axis != own]
            rest = compute_shape(indices) if is_visible(indices) else op.Gather(places, op.tensor(others))
            return op.ScatterND(x, rest, new, failure=node.failure)

        return write


_RULES: dict[str, Callable[..., _Edit]] = {
    "Concat": _Part._concat,
    "Gather": _Part._gather,
    "ScatterND": _Part._scatter,
    "Slice": _Part._slice,
    "Transpose": _Part._transpose,
}
