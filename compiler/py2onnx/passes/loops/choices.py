"""`best = 0` stays a Python number until a trip replaces it, so a loop carries a flag beside the array's scalar.

Each use then picks between the constant and the scalar. Here the loop carries what that pick gives, as one value.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, Value
from py2onnx.ir.editing import add_output, replace_node
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, nested, operands
from py2onnx.ops import Trait
from py2onnx.ops.inserting import before, emitting

_DEEPEST = 4  # operators between a pick and what it picks from


def merge_choices(graph: Graph) -> bool:
    """Loop(Where(flag, f(c), f(x))) -> Loop(f(y)), where `y` is `c` for as long as `flag` holds"""
    loops = {node.regions[0]: node for node in graph.body.walk() if node.op == "Loop"}
    mergers: dict[tuple[Value, bool], _Merger] = {}

    def merge(node: Node, region: Region, when: bool) -> bool:
        flag, *arms = operands(node)
        if (found := _difference(arms[not when], arms[when])) is None:
            return False
        constant, x, path = found
        merger = mergers.setdefault((constant, when), _Merger(constant, when, loops))
        if not (merger.can_follow(flag, x) or (path and node.outputs[0].type.dtype == bool)):
            return False
        with before(node, region):
            new = merger.merge(flag, x, {})
            for step in path:
                x, [new] = step.outputs[0], op.rebuild(step, [new if each is x else each for each in step.inputs])
        replace_node(node, new)
        merger.finish_loops()
        return True

    picks = [(node, region) for region in nested(graph.body) for node in region.nodes if node.op == "Where"]
    picks = [(node, region) for node, region in picks if not node.outputs[0].type.rank]
    return bool([node for node, region in picks if merge(node, region, True) or merge(node, region, False)])


def _owner(x: Value, loops: Mapping[Region, Node]) -> Region | Node | None:
    """The body of which `x` is a carried parameter, or the loop of which it is a carried output."""
    if x.node is None:
        return x.region if x.region and x.region in loops and x is not x.region.parameters[0] else None
    return x.node if x.node.op == "Loop" and any(slot.output is x for slot in Loop(x.node).carried) else None


def _difference(a: Value, b: Value, depth: int = _DEEPEST) -> tuple[Value, Value, list[Node]] | None:
    """The constant in `a` and the scalar in `b` by which alone they differ, and the nodes from that scalar to `b`."""
    if a.const is not None:
        return (a, b, []) if a.type == b.type and not a.type.rank else None
    first, second = a.node, b.node
    if not depth or first is None or second is None or not op.has(first, Trait.ELEMENTWISE) or first.failure:
        return None
    if (first.op, first.attributes, len(first.inputs)) != (second.op, second.attributes, len(second.inputs)):
        return None
    unlike = [pair for pair in zip(operands(first), operands(second)) if pair[0] is not pair[1]]
    if len(unlike) != 1 or second.inputs.count(unlike[0][1]) > 1:
        return None
    found = _difference(*unlike[0], depth - 1)
    return found and (found[0], found[1], [*found[2], second])


@dataclass
class _Merger:
    """Builds `constant if flag == when else x`, out of the same for the values that `flag` and `x` come from."""

    constant: Value
    when: bool
    loops: Mapping[Region, Node]
    _known: dict[tuple[Value, Value], Value] = field(default_factory=dict)
    _unfinished: list[tuple[Node, int, Carried, Carried]] = field(default_factory=list)

    def can_follow(self, flag: Value, x: Value) -> bool:
        """Whether one loop or one test sets both."""
        if node := made_by(x, "Where", "If"):
            test = operands(node)[0]
            is_tested = flag is not test and any(_decide(flag, {test: truth}) is not flag for truth in (True, False))
            return flag.node is node or (is_tested and (node.op == "Where" or self._flags_in(node, flag) is not None))
        return _owner(x, self.loops) is _owner(flag, self.loops) is not None

    def _in_loop(self, flag: Value, x: Value) -> Value:
        if (flag, x) not in self._known:
            assert x.region is not None
            loop = Loop(x.node or self.loops[x.region])
            marker, slot = (next(s for s in loop.carried if each in (s.parameter, s.output)) for each in (flag, x))
            merged = loop.carry(slot.initial, x.name)
            merged.output.node, merged.output.region = loop.store(), slot.output.region
            self._known[marker.parameter, slot.parameter] = merged.parameter
            self._known[marker.output, slot.output] = merged.output
            self._unfinished.append((loop.node, len(loop.carried), marker, slot))
        return self._known[flag, x]

    def finish_loops(self) -> None:
        """Give the new slots their values. That waits until no region is being built in."""
        while self._unfinished:
            node, number, marker, slot = self._unfinished.pop()
            assert slot.output.region is not None
            with before(node, slot.output.region):
                node.inputs[1 + number] = self.merge(marker.initial, slot.initial, {})
            with emitting(node.regions[0], node.location):
                result = self.merge(marker.result, slot.result, {})
            node.regions[0].results[number] = result

    def merge(self, flag: Value, x: Value, truths: Mapping[Value, bool]) -> Value:
        state = _decide(flag, truths)
        if isinstance(state, bool):
            return self.constant if state == self.when else x
        if len(truths) > _DEEPEST or not self.can_follow(state, x):
            return op.Where(state, *((self.constant, x) if self.when else (x, self.constant))).value
        if node := made_by(x, "Where"):
            test, a, b = operands(node)
            arms = (self.merge(state, arm, {**truths, test: truth}) for arm, truth in ((a, True), (b, False)))
            return op.Where(test, *arms).value
        if node := made_by(x, "If"):
            for arm, own in zip(node.regions, self._flags_in(node, state) or ()):
                with emitting(arm, node.location):
                    result = self.merge(op.tensor(own).value, arm.results[node.outputs.index(x)], {})
                arm.results.append(result)
            return add_output(node, x.region, x.type)
        return self._in_loop(state, x)

    def _flags_in(self, branch: Node, flag: Value) -> list[Value | bool] | None:
        """What `flag` is in each arm, unless that may be computed after the branch."""
        if flag.node is branch:
            return [arm.results[branch.outputs.index(flag)] for arm in branch.regions]
        states = [_decide(flag, {operands(branch)[0]: truth}) for truth in (True, False)]
        is_known = (isinstance(x, bool) or (x.node is None and branch.regions[0].sees(x)) for x in states)
        return states if all(is_known) else None


def _decide(flag: Value, truths: Mapping[Value, bool], depth: int = _DEEPEST) -> Value | bool:
    """`flag`, or something simpler that equals it where the `truths` hold."""
    if flag.const is not None or flag in truths:
        return truths.get(flag, bool(flag.const))
    node = made_by(flag, "Not", "And", "Or", "Where")
    if node is None or not truths or not depth:
        return flag
    first, *others = operands(node)
    if node.op == "Where":
        return _decide(others[not truths[first]], truths) if first in truths else flag
    parts = [_decide(x, truths, depth - 1) for x in (first, *others)]
    if node.op == "Not":
        return not parts[0] if isinstance(parts[0], bool) else flag
    if (node.op == "Or") in parts:
        return node.op == "Or"
    rest = [part for part in parts if isinstance(part, Value)]
    return flag if len(rest) > 1 else rest[0] if rest else node.op == "And"
