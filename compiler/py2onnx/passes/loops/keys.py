"""A search for the best position, which looks its key up on every trip, carries that key. It is then a record."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, needed_nodes, operands
from py2onnx.ops.inserting import emitting
from py2onnx.passes.loops.folds.states import COMPARISONS
from py2onnx.passes.loops.traversal import dependents, has_room, only_if_entered
from py2onnx.passes.simplify import Copier


def carry_the_key(node: Node) -> bool:
    """Loop(if f(j) < f(best): best = j) -> Loop(if f(j) < key: best, key = j, f(j))"""
    loop = Loop(node)
    for slot in loop.carried:
        choice = made_by(slot.result, "Where") if slot.parameter.type == loop.trip.type else None
        test = made_by(choice.inputs[0], *COMPARISONS) if choice else None
        if (
            not choice
            or not test
            or choice.inputs[1:].count(slot.parameter) != 1
            or made_by(slot.initial, "Placeholder")
        ):
            continue
        [new] = (x for x in operands(choice)[1:] if x is not slot.parameter)
        varying = dependents(loop.body, loop.body.parameters)
        for held, entry in (operands(test), operands(test)[::-1]):
            steps = _steps(held, entry, slot.parameter, new, varying)
            if steps and has_room(node) and not any(x.op == "Check" for x in loop.body.nodes):  # it may guard a step
                _carry(loop, slot, test, held, entry, steps)
                return True
    return False


def _steps(held: Value, entry: Value, old: Value, new: Value, varying: set[Value]) -> list[Node] | None:
    """The nodes that give `held` from `old`, if the like of them give `entry` from `new`."""
    if held is old or held not in varying:
        return [] if entry is (new if held is old else held) else None
    ours, theirs = held.node, entry.node
    if not ours or not theirs or ours.regions or op.is_random(ours) or len(ours.outputs) > 1:
        return None
    if (ours.op, ours.attributes, len(ours.inputs)) != (theirs.op, theirs.attributes, len(theirs.inputs)):
        return None
    found = [ours]
    for pair in zip(operands(ours), operands(theirs)):
        if (earlier := _steps(*pair, old, new, varying)) is None:
            return None
        found += earlier
    return found


def _carry(loop: Loop, slot: Carried, test: Node, held: Value, entry: Value, steps: list[Node]) -> None:
    with only_if_entered(loop):
        copier = Copier()
        copier.bind(slot.parameter, slot.initial)
        copier.copy_all(needed_nodes(loop.body, [held]))
        key = loop.carry(copier.read(held), "key")
        test.inputs[test.inputs.index(held)] = key.parameter
        for step in steps:
            step.failure = None  # each position has passed them as an entry
        choice = slot.result.node
        assert choice is not None
        with emitting(loop.body, test.location):
            arms = (key.parameter if x is slot.parameter else entry for x in choice.inputs[1:])
            key.result = op.Where(test.outputs[0], *arms).value
        op.current().add(loop.store())
