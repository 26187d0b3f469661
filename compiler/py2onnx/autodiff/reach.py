"""Whether the loss really uses a value on this run.

A framework gives no gradient at all to a value that was computed and then passed over. Zeros are not the same: times an
infinite derivative they are NaN. So beside each gradient goes a flag, *reached*, and a rule that multiplies gives zeros
where it is false. Nearly all flags are the constant True and cost nothing; `Reach` finds those that a loop keeps so.

The items of a list have no flags of their own. Where only some may be read, an item counts as reached if its gradient
is not all zeros.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.activity import Flow, active_values, reachable
from py2onnx.autodiff.terms import Term
from py2onnx.ir import Graph, Node, Region, Value
from py2onnx.ir.loops import Loop
from py2onnx.ops import Tensor, Trait

_KEEPING_ZEROS = frozenset("Add Sub Neg Cast GradientFrom Max Min Clip ReduceSum ReduceMax ReduceMin CumSum".split())


class _Use(IntEnum):
    PERHAPS = 0
    IN_PART = 1  # surely, but perhaps only some of its items
    WHOLE = 2


class Reach:
    """What is known at compile time. "Surely" means whenever the value's region has run."""

    def __init__(self, body: Region, active: set[Value], wholly_used: Iterable[Value]) -> None:
        self._active = active
        self._uses: dict[Value, _Use] = {}
        self.steady: set[Value] = set()  # the loops' parameters whose result is reached on every trip
        moves = {x: found for x, found in Flow(body).sources.items() if _is_moved(x)}
        self._picked = reachable(
            (x for node in body.walk() if op.has(node, Trait.PICKS) for x in node.inputs[:1] if x), moves
        )
        self._survey(body, [(value, _Use.WHOLE) for value in wholly_used])

    def is_partly_read(self, value: Value) -> bool:
        return value in self._picked and self._uses.get(value) is not _Use.WHOLE

    def tests_items(self, node: Node) -> bool:
        """Whether `node` puts together items of which only some may be read."""
        return op.has(node, Trait.JOINS) and self.is_partly_read(node.outputs[0])

    def passes_over(self, node: Node) -> bool:
        """Whether `node` chooses between values that have gradients, or makes one that may go unused."""
        outputs = [output for output in node.outputs if output in self._active]
        chooses = node.op == "If" or is_branch(node) or self.tests_items(node)
        return bool(outputs) and (chooses or not any(self._uses.get(output) for output in outputs))

    def _survey(self, region: Region, seeds: Iterable[tuple[Value, _Use]]) -> dict[Value, _Use]:
        """How the values that `region` makes or reads are used, given that for its results."""
        uses: dict[Value, _Use] = {}

        def note(found: Iterable[tuple[Value, _Use]]) -> None:
            for value, use in found:
                uses[value] = max(use, uses.get(value, _Use.PERHAPS))

        note(seeds)
        for node in reversed(region.nodes):
            if not self._active.isdisjoint(node.outputs):
                outputs = [uses.get(output, _Use.PERHAPS) for output in node.outputs]
                self._uses.update(zip(node.outputs, outputs))
                through = {"If": self._through_if, "Loop": self._through_loop}.get(node.op, self._through)
                note((value, use) for value, use in through(node, outputs) if value in self._active)
        return uses

    def _through(self, node: Node, outputs: list[_Use]) -> list[tuple[Value, _Use]]:
        inputs = node.inputs
        if not any(outputs) or is_branch(node) or self.tests_items(node):
            return []
        if node.op == "CustomGradient":
            backward = node.attributes["backward"]
            inputs = [inputs[backward.values + index] for index in backward.always_given]
        use = _Use.IN_PART if op.has(node, Trait.PICKS) else outputs[0] if op.has(node, Trait.MOVES) else _Use.WHOLE
        return [(value, use) for value in inputs if value is not None]

    def _through_if(self, node: Node, outputs: list[_Use]) -> list[tuple[Value, _Use]]:
        first, second = (self._survey(arm, zip(arm.results, outputs)) for arm in node.regions)
        return [(value, min(use, second[value])) for value, use in first.items() if value in second]

    def _through_loop(self, node: Node, outputs: list[_Use]) -> list[tuple[Value, _Use]]:
        """Nothing is sure of what the body reads from outside, since there may be no trips."""
        loop = Loop(node)
        carried = outputs[: len(loop.carried)]
        rows = [use if use is _Use.WHOLE else _Use.PERHAPS for use in outputs[len(carried) :]]
        while True:
            inside = self._survey(loop.body, zip(loop.body.results[1:], carried + rows))
            kept = [min(use, inside.get(x, _Use.PERHAPS)) for use, x in zip(carried, loop.body.parameters[1:])]
            if kept == carried:
                break
            carried = kept
        self.steady.difference_update(loop.body.parameters)
        self.steady.update(parameter for parameter, use in zip(loop.body.parameters[1:], carried) if use)
        return [(slot.initial, use) for slot, use in zip(loop.carried, carried)]


def _is_moved(value: Value) -> bool:
    return value.node is None or bool(value.node.regions) or op.has(value.node, Trait.MOVES)


def loops_that_pass_over(graph: Graph, output: Value, inputs: Iterable[Value]) -> list[Node]:
    """The loops that must keep their trips until they are differentiated: a flag cannot speak for a whole batch."""
    reach = Reach(graph.body, active_values(graph.body, inputs, output), [output])
    loops = (node for node in graph.body.walk() if node.op == "Loop")
    return [loop for loop in loops if any(map(reach.passes_over, loop.regions[0].walk()))]


def is_branch(node: Node) -> bool:
    """Whether `node` is a `Where` that picks one whole value, as the parser and the passes make of a small `If`."""
    return node.op == "Where" and node.inputs[0] is not None and not node.inputs[0].type.rank


def keeps_zeros(node: Node) -> bool:
    """Whether the rule of `node` gives zeros for zeros, whatever the forward values are."""
    if node.op in ("Mul", "Div") and (last := node.inputs[1]) and last.const is not None:
        return bool(np.all(np.isfinite(last.const) & (last.const != 0)))
    return node.op in _KEEPING_ZEROS or op.has(node, Trait.MOVES)


def is_sure(flag: Tensor) -> bool:
    return flag.const is not None and bool(flag.const)


def either(a: Tensor, b: Tensor) -> Tensor:
    if a.const is not None or a.value is b.value:
        return a if is_sure(a) else b
    return either(b, a) if b.const is not None else op.Or(a, b)


def both(a: Tensor, b: Tensor) -> Tensor:
    return b if is_sure(a) else a if is_sure(b) else op.And(a, b)


def is_nonzero(gradient: Tensor) -> Tensor:
    return op.Not(op.Equal(op.ReduceSum(abs(gradient), keepdims=0), 0))


def only_if(reached: Tensor, contribution: Tensor | Term) -> Tensor | Term:
    if isinstance(contribution, Term):
        return replace(
            contribution, parts=tuple(op.Where(reached, x, np.zeros((), x.dtype)) for x in contribution.parts)
        )
    return op.Where(reached, contribution, 0.0)
