"""A state's size is open if a trip broadcasts it with another array's, or swaps it with another state.

Each trip then measures the state and tests what it meets. As a rule all those sizes are equal, which one test can tell.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Node, Size, TensorType, Value, dims
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, compute_shape, is_visible
from py2onnx.passes.loops.traversal import copy_of, has_room
from py2onnx.passes.simplify import Copier
from py2onnx.passes.simplify.loops import entry_test

_EQUATED = "equated"  # an attribute of a Loop
_LONGEST_BODY = 200


def equate_sizes(node: Node) -> bool:
    """Loop(h = f(h + x)) -> If(h and x have one size, the loop, whose state then keeps it; the loop as it was)"""
    loop = Loop(node)
    if node.attributes.keys() & {PLAIN, _EQUATED} or not has_room(node) or len(list(loop.body.walk())) > _LONGEST_BODY:
        return False
    same = _sizes_that_meet(loop)
    if not same or not any(inner.op == "Shape" for inner in loop.body.nodes):  # else nothing would be saved
        return False

    def equated() -> list[Value]:
        copier = Copier()
        for x in (x for x in reads(node) if x.region and op.current().region.sees(x) and not x.sizes):
            shape = tuple(same.get(size, size) for size in x.type.shape)
            if shape != x.type.shape and isinstance(x.type, TensorType) and is_visible(shape) and _is_real(x, loop):
                copier.values[x] = op.Reshape(x, compute_shape(shape)).value
        copier.copy_all([replace(node, attributes={**node.attributes, _EQUATED: True})])
        return [copier.read(output) for output in node.outputs]

    tests = [op.Equal(compute(size), compute(other)) for size, other in same.items()]
    holds = reduce(op.And, tests, entry_test(loop.count, loop.condition))
    for output, value in zip(node.outputs, op.cond(holds, equated, lambda: copy_of(node, {PLAIN: True}))):
        define(output, value)
    return True


def _is_real(x: Value, loop: Loop) -> bool:
    """A value that a trip need not read may be a placeholder, whose symbolic sizes are not true."""
    names = {x, *(slot.parameter for slot in loop.carried if slot.initial is x)}
    return any(not names.isdisjoint(inner.inputs) for inner in loop.body.nodes if not inner.regions)


def _sizes_that_meet(loop: Loop) -> dict[Any, Size]:
    """For each size that must equal another if the states are to keep theirs, and does in the example, that other."""
    slots = [slot for slot in loop.carried if isinstance(slot.initial.type, TensorType)]
    places = [sizes for x in slots for sizes in zip(*(Tensor(v).dims for v in (x.parameter, x.initial, x.result)))]
    open_sizes = {own for own, _, _ in places if not is_visible([own])}
    groups: list[dict[Size, None]] = []
    for sizes in (sizes for sizes in places if sizes[0] in open_sizes):
        group = {part: None for size in sizes for part in _broadcast_from(size)}
        for other in [other for other in groups if other.keys() & group.keys()]:
            groups.remove(other)
            group = other | group
        groups.append(group)
    same: dict[Any, Size] = {}
    for group in groups:
        known = sorted((size for size in group if size not in open_sizes), key=lambda x: (dims.complexity(x), str(x)))
        examples = set(map(dims.example, known))
        if is_visible(known) and len(examples) == 1 and None not in examples:
            same.update(dict.fromkeys(known[1:], known[0]))
    return same


def _broadcast_from(size: Size) -> list[Size]:
    atom = dims.as_atom(size)
    if not isinstance(atom, dims.Derived) or atom.function != "broadcast":
        return [size]
    return [size, *atom.operands] if is_visible([size]) else [*atom.operands]
