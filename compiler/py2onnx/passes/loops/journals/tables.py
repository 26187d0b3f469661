"""Which of a loop's arrays can have a journal, and at which size that pays."""

from __future__ import annotations

from contextlib import suppress
from math import prod

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import is_small, made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import at_trip, compute, is_visible, progression
from py2onnx.passes.loops.flat.attempt import LAST_RESORT
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.versions import follow

_FEWEST_ELEMENTS = 1 << 16  # that take as long to copy as a journal takes to search
_FEWEST_ENTRIES = 256
_LONGEST_BODY = 150  # nodes; a longer one outweighs its copies


class Table:
    """A carried array, if the loop reads and writes it only by entries of `depth` subscripts."""

    def __init__(self, loop: Loop, slot: Carried) -> None:
        self.position, self.initial = loop.carried.index(slot), Tensor(slot.initial)
        self.versions = {slot.parameter: Tensor(slot.parameter).dims[0]}  # with their lengths
        self.depth, self.grows = 0, False
        follow(loop.body, self.versions, self._use)
        insist(self.depth and [x for x in loop.body.results if x in self.versions] == [slot.result])
        insist(all(x.type.shape == (length, *slot.parameter.type.shape[1:]) for x, length in self.versions.items()))
        length, *row = Tensor(slot.parameter).dims
        line = progression(length, loop.trip)
        insist(line and line[0] == self.initial.dims[0] and tuple(row) == self.initial.dims[1:] and is_visible(row))
        insist(loop.is_counted or not self.grows)
        self.length = at_trip(length, loop.trip, op.as_size(loop.count)) if loop.count and self.grows else length
        self.partly_indexed: set[Value] = set()
        self._follow_reads(loop.body, dict.fromkeys(self.versions, 0))

    def _use(self, node: Node, _: Region) -> None:
        insist(self.versions.keys().isdisjoint(node.inputs[1:]))
        if node.op != "Gather":
            self._follow_write(node, *operands(node))

    def _follow_write(self, node: Node, x: Value, *rest: Value) -> None:
        if node.op == "Concat":
            insist(len(rest) == 1 and not node.attributes["axis"] and rest[0].type.shape == (1, *x.type.shape[1:]))
            depth, self.grows = 1, True
        else:
            insist(node.op == "ScatterND" and node.attributes["reduction"] == "none" and rest[0].type.rank == 1)
            depth = int(Tensor(rest[0]).size_of(0))
            insist(rest[1].type.shape == x.type.shape[depth:])
        insist(self.depth in (0, depth))
        self.depth = depth
        self.versions[node.outputs[0]] = self.versions[x] + (node.op == "Concat")

    def _follow_reads(self, body: Region, subscripts: dict[Value, int]) -> None:
        for node in body.walk():
            if node.op == "Gather" and (x := operands(node)[0]) in subscripts:
                insist(not node.attributes["axis"] and not operands(node)[1].type.rank)
                if subscripts[x] + 1 < self.depth:
                    subscripts[node.outputs[0]] = subscripts[x] + 1
                    self.partly_indexed.update(node.outputs)
        for node in body.walk():
            insist(self.partly_indexed.isdisjoint(node.inputs[node.op == "Gather" :]))
            insist(all(self.partly_indexed.isdisjoint(inner.results) for inner in (body, *node.regions)))

    @property
    def entries(self) -> Tensor:
        return compute(prod([self.length, *self.initial.dims[1 : self.depth]]))

    def is_large(self) -> Tensor:
        elements = self.entries * compute(prod(self.initial.dims[self.depth :]))
        return op.And(self.entries >= _FEWEST_ENTRIES, elements >= _FEWEST_ELEMENTS)


def tables_of(loop: Loop) -> list[Table]:
    found: list[Table] = []
    if loop.node.attributes.get(PLAIN) not in (None, LAST_RESORT) or sum(1 for _ in loop.body.walk()) > _LONGEST_BODY:
        return found
    if any(made_by(slot.initial, "Placeholder") and slot.initial.type.rank for slot in loop.carried):
        return found
    if not all(is_small(scan.result) for scan in loop.scanned):
        return found
    assert loop.body.parent is not None
    with op.current().inside(loop.body.parent):
        for slot in loop.carried:
            if isinstance(slot.parameter.type, TensorType) and slot.parameter.type.rank:
                with suppress(Unsuitable):
                    found.append(Table(loop, slot))
    return found


