"""Bringing the forward pass's values to the backward pass.

A backward region is built as if it could read the values of the forward region that it mirrors. `Tape.close` then makes
that true: each value that it does read is either computed again, or saved by the forward `If` or `Loop`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.sizes import Sizes
from py2onnx.ir import Node, Region, SequenceType, TensorType, Value, dims
from py2onnx.ir.editing import Renaming, add_output, replace_reads
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import nested, values_read
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import bare, emitting

_SELECTING = frozenset({"Gather", "Slice", "SequenceAt"})


class Tape:
    """What `forward`, a region of `node`, leaves for the backward pass. `home` is the region around it."""

    def __init__(self, node: Node, forward: Region, sizes: Sizes) -> None:
        self.node, self.forward, self.home, self.sizes = node, forward, forward.parent, sizes

    def close(self, backward: Region) -> None:
        self._measure_in_forward(backward)
        wanted = [value for value in values_read(backward) if value.region is self.forward]
        repeated = self._repeated_nodes(wanted)
        restored: dict[Value, Value] = {}

        def restore(value: Value | None) -> Any:
            if value is not None and value.region is self.forward and value not in restored:
                restored[value] = self._load(value, backward)
            return value and restored.get(value, value)

        with emitting(backward, self.node.location, 0):
            for node in repeated:
                copies = [Value(output.type, sizes=output.sizes) for output in node.outputs]
                inputs = list(map(restore, node.inputs))
                backward.add(Node(node.op, inputs, copies, dict(node.attributes), [], node.location))
                restored.update(zip(node.outputs, copies))
            for value in wanted:
                restore(value)
        replace_reads(backward, restored)
        self._rename_sizes(backward)

    def _load(self, value: Value, backward: Region) -> Value:
        """Have the forward pass save `value`, and read it at the start of `backward`."""
        raise NotImplementedError

    def _is_cheaper_repeated(self, node: Node, is_invariant: bool) -> bool:
        if node.op in _SELECTING:  # from what a loop has made, a part is less to save than the whole
            source = node.inputs[0]
            return source is not None and self.sizes.loop_around[source.region] is None
        return op.has(node, Trait.VIEWS) or all(output.sizes is not None for output in node.outputs)

    def _measure_in_forward(self, backward: Region) -> None:
        """Where only the shape of a value is read, save the shape."""
        for region in nested(backward):
            nodes, region.nodes = region.nodes, []
            for node in nodes:
                measures = node.op in ("Shape", "SequenceLength") and node.inputs[0]
                (self.forward if measures and measures.region is self.forward else region).add(node)

    def _repeated_nodes(self, wanted: list[Value]) -> list[Node]:
        """The nodes, in order, that give some of `wanted` with nothing saved."""
        invariant = dict.fromkeys(self.forward.parameters[:1], False)  # has each value that costs nothing to have
        for node in self.forward.nodes:
            local = [value for value in node.inputs if value is not None and value.region is self.forward]
            if _is_repeatable(node) and all(value in invariant for value in local):
                is_invariant = all(invariant[value] for value in local)
                if self._is_cheaper_repeated(node, is_invariant):
                    invariant.update(dict.fromkeys(node.outputs, is_invariant))
        needed: set[Value | None] = {value for value in wanted if value in invariant}
        found = []
        for node in reversed(self.forward.nodes):
            if not needed.isdisjoint(node.outputs):
                found.append(node)
                needed.update(node.inputs)
        return found[::-1]

    def _rename_sizes(self, backward: Region) -> None:
        """Give `backward` symbols of its own.

        A pass takes a symbol to mean the size that it first labels. But the sizes of the forward region are new on
        each trip, and a gradient that enters an arm has the size of that arm's result only on that path.
        """
        renaming = Renaming(lambda symbol: not symbol.is_input_dimension)
        for region in nested(backward):
            for value in (*region.parameters, *(output for node in region.nodes for output in node.outputs)):
                renaming.apply(value)


class BranchTape(Tape):
    """An arm's values become outputs of the `If`."""

    def _load(self, value: Value, backward: Region) -> Value:
        type_ = self.sizes.seen_from_outside(value.type, self.forward)
        assert isinstance(type_, (TensorType, SequenceType))
        for arm in self.node.regions:
            with emitting(arm, self.node.location):
                if arm is self.forward:
                    arm.results.append(value)
                elif self.sizes.loop_around[arm] is None:
                    arm.results.append(op.Placeholder(type_))
                else:  # a loop will stack it, so it needs its shape
                    arm.results.append(self.sizes.filler(type_, arm))
        return add_output(self.node, self.home, type_)


class LoopTape(Tape):
    """A body's values are stacked, or kept in a sequence if their shape may change from trip to trip."""

    def __init__(self, loop: Loop, sizes: Sizes) -> None:
        super().__init__(loop.node, loop.body, sizes)
        self.loop = loop
        counts = loop.count.sizes if loop.count and loop.is_counted else None
        self.length = dims.maximum(counts[0], 0) if counts else dims.fresh()  # of the stacks
        self._stacks = {scan.result: scan.output for scan in loop.scanned}

    @cached_property
    def trips(self) -> Tensor:
        """How many trips the forward loop made. Negative means none."""
        if self.loop.is_counted:
            return op.tensor(self.loop.count)
        return Tensor(self._carry(lambda: op.tensor(0).value, lambda _: op.Add(self.loop.trip, 1).value))

    def forward_trip(self, backward: Region) -> Tensor:
        """The number of the forward trip that `backward` undoes."""
        return self.trips - 1 - backward.parameters[0]

    def can_stack(self, value: Value) -> bool:
        return isinstance(value.type, TensorType) and self.sizes.is_fixed(value.type.shape, self.forward)

    def stack(self, value: Value) -> Tensor:
        """What `value` was on each trip."""
        if value not in self._stacks:
            self.forward.results.append(value)
            type_: Any = value.type
            self._stacks[value] = add_output(self.node, self.home, replace(type_, shape=(self.length, *type_.shape)))
        return Tensor(self._stacks[value])

    def _is_cheaper_repeated(self, node: Node, is_invariant: bool) -> bool:
        return is_invariant or super()._is_cheaper_repeated(node, is_invariant)

    def _load(self, value: Value, backward: Region) -> Value:
        trip = self.forward_trip(backward)
        if value is self.loop.trip:
            return trip.value
        if isinstance(value.type, SequenceType):  # there are no sequences of sequences
            with emitting(self.forward, self.node.location):
                packed = _pack(value)
            elements, shapes = (Tensor(self._load(part.value, backward)) for part in packed)
            return _unpack(elements, shapes, value.type.rank)
        if self.can_stack(value):
            return op.Gather(self.stack(value), trip).value
        shape = self.sizes.seen_from_outside(SequenceType(value.type.dtype, value.type.shape), self.forward).shape
        items = self._carry(lambda: op.SequenceEmpty(value.type.dtype, shape), lambda s: op.SequenceInsert(s, value))
        return op.SequenceAt(items, trip).value

    def _carry(self, first: Callable[[], Value], update: Callable[[Value], Value]) -> Value:
        """Make the forward loop carry one more value, from `first()` on, and return its last."""
        node, body, position = self.node, self.forward, len(self.node.inputs) - 2
        assert self.home is not None
        with emitting(self.home, node.location, self.home.nodes.index(node)):
            initial = first()
        node.inputs.append(initial)
        parameter = body.add_parameter(Value(initial.type))
        with emitting(body, node.location):
            body.results.insert(1 + position, update(parameter))
        return add_output(node, self.home, initial.type, position)


def _is_repeatable(node: Node) -> bool:
    return not (node.regions or op.is_random(node) or node.op in ("Placeholder", "CustomGradient"))


def _pack(sequence: Value) -> tuple[Tensor, Tensor]:
    """The elements of all the items, in one vector, and the shape of each item."""

    def flatten(at: Tensor, pieces: Value) -> tuple[None, list[Value], list[Tensor]]:
        item = op.SequenceAt(sequence, at)
        return None, [op.SequenceInsert(pieces, op.Reshape(item, [item.size]))], [op.Shape(item)]

    nothing = op.SequenceConstruct([np.zeros(0, sequence.type.dtype)])
    [pieces], [shapes] = op.loop(op.SequenceLength(sequence), None, [nothing], flatten)
    return op.ConcatFromSequence(pieces), shapes


def _unpack(elements: Tensor, shapes: Tensor, rank: int) -> Value:
    def cut(at: Tensor, start: Tensor, items: Value) -> tuple[None, list[Any], list[Tensor]]:
        shape = [op.Gather(op.Gather(shapes, at), axis) for axis in range(rank)]
        end = start + math.prod(shape)
        return None, [end, op.SequenceInsert(items, op.Reshape(op.Slice(elements, [start], [end]), shape))], []

    empty = op.SequenceEmpty(elements.dtype, (None,) * rank)
    return bare(op.loop(shapes.size_of(0), None, [0, empty], cut)[0][1])
