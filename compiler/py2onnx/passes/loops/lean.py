"""A loop that takes maxima of its state, as Viterbi's does, is tested once for what each trip would guard against.

The runtime's fast kernels may skip a NaN, so each `ReduceMax` or `ArgMax` costs several nodes. Where the body only
adds, multiplies and selects, a bound on what enters the loop rules NaN out for every trip.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value, dims
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, made_by, operands, readers
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import before, define
from py2onnx.ops.sizes import compute, compute_shape, is_visible, symbol_of
from py2onnx.passes.loops.traversal import copy_of, dependents, has_room

_EXTREMES = frozenset({"ReduceMax", "ReduceMin", "ArgMax", "ArgMin"})
_LARGE = 1e15  # float32 holds the sum of `_MOST_TERMS` of these on each of 2**63 trips
_MOST_TERMS = 1000
_LONGEST_BODY = 200


class _Range(Enum):
    """Sets of numbers whose arithmetic gives no NaN. Log-probabilities need -inf, and costs +inf."""

    NOT_HIGH = auto()  # closed under addition
    NOT_LOW = auto()  # likewise
    UNIT = auto()  # closed under multiplication

    def holds(self, x: Tensor) -> Tensor:
        high, low = op.ReduceMax(x, keepdims=0), op.ReduceMin(x, keepdims=0)
        if self is _Range.UNIT:
            return op.And(low >= 0, high <= 1)
        return high < _LARGE if self is _Range.NOT_HIGH else low > -_LARGE


_NEGATED = {_Range.NOT_HIGH: _Range.NOT_LOW, _Range.NOT_LOW: _Range.NOT_HIGH}
_Terms = tuple[int, int]  # at most how many elements of the state, and how many others, a value is the sum of


@dataclass
class _Proof:
    """That values of a loop's body stay in a range, provided that the `sources` outside it are in theirs."""

    loop: Loop
    sources: dict[tuple[Value, _Range], None] = field(default_factory=dict)
    reduced: list[Any] = field(default_factory=list)  # sizes that must not be 0
    _known: dict[tuple[Value, _Range], _Terms | None] = field(default_factory=dict)

    def covers(self, values: list[Value], range_: _Range) -> bool:
        if any(self._terms(value, range_) is None for value in values):
            return False
        slots, done = {slot.parameter: slot for slot in self.loop.carried}, set()
        while pending := [key for key in self._known if key[0] in slots and key not in done]:
            for parameter, assumed in pending:
                done.add((parameter, assumed))
                after = self._terms(slots[parameter].result, assumed)
                # A state that is added to itself grows too fast for any bound.
                if after is None or after[0] > 1 or self._terms(slots[parameter].initial, assumed) is None:
                    return False
        return True

    def _terms(self, value: Value, range_: _Range) -> _Terms | None:
        if (value, range_) not in self._known:
            terms = self._derive(value, range_)
            self._known[value, range_] = terms if terms and sum(terms) <= _MOST_TERMS else None
        return self._known[value, range_]

    def _derive(self, value: Value, range_: _Range) -> _Terms | None:
        node = value.node
        if not isinstance(value.type, TensorType) or made_by(value, "Placeholder"):
            return None
        if value.type.dtype not in (np.float32, np.float64):
            return None
        if op.current().region.sees(value):
            self.sources[value, range_] = None
            return 0, 1
        if node is None:
            return 1, 0
        inputs = [(x, range_) for x in operands(node) if x.type.dtype.kind == "f"]
        adds = node.op in ("Add", "Sub", "Neg") and range_ in _NEGATED
        if node.op in ("ReduceMax", "ReduceMin"):  # that of an empty axis is an infinity
            axes = op.tensor(node.inputs[1]).value.sizes or ()
            self.reduced += [operands(node)[0].type.shape[axis] if isinstance(axis, int) else None for axis in axes]
        if node.op == "If":
            inputs = [(arm.results[node.outputs.index(value)], range_) for arm in node.regions]
        elif adds and node.op != "Add":
            inputs[-1] = inputs[-1][0], _NEGATED[range_]
        elif not (adds or _selects(node) or (node.op == "Mul" and range_ is _Range.UNIT)):
            return None
        parts: list[Any] = [self._terms(*each) for each in inputs]
        if not parts or None in parts:
            return None
        state, others = zip(*parts)
        return (sum(state), sum(others)) if adds else (max(state), max(others))


def _selects(node: Node) -> bool:
    moves = op.has(node, Trait.MOVES) and node.attributes.get("reduction", "none") == "none"
    return moves or node.op in ("Max", "Min", "Cast", "ReduceMax", "ReduceMin")


def make_lean(node: Node) -> bool:
    """Loop(h = max(h + w)) -> If(no NaN can arise and h keeps its shape, Loop(the bare kernels), as it was)"""
    loop = Loop(node)
    if node.attributes.get(PLAIN) or not has_room(node) or len(list(loop.body.walk())) > _LONGEST_BODY:
        return False
    extremes = [inner for inner in loop.body.walk() if inner.op in _EXTREMES and _is_guarded(inner)]
    stateful = dependents(loop.body, [slot.parameter for slot in loop.carried])
    if not any(contains(x, _EXTREMES) and not stateful.isdisjoint(x.outputs) for x in loop.body.nodes) or not extremes:
        return False
    if any(inner.op == "Loop" for inner in loop.body.walk()):
        return False
    additive = _Range.NOT_HIGH if extremes[0].op.endswith("Max") else _Range.NOT_LOW
    for range_ in (additive, _Range.UNIT):
        if (proof := _Proof(loop)).covers([operands(inner)[0] for inner in extremes], range_):
            break
    else:
        return False
    shapes = list(_steady_shapes(loop))
    steady = {
        symbol_of(own): size
        for slot, shape in zip(loop.carried, shapes)
        for own, size in zip(slot.parameter.type.shape, shape or ())
        if not is_visible([own])
    }
    reduced = [dims.substitute(size, steady.get) for size in proof.reduced]
    if not is_visible(reduced):
        return False
    tests = [compute(size) > 0 for size in reduced]
    tests += [assumed.holds(Tensor(source)) for source, assumed in proof.sources]
    for slot, shape in zip(loop.carried, shapes):
        tests += [op.Equal(Tensor(slot.initial).size_of(axis), compute(size)) for axis, size in enumerate(shape or ())]
    safe = reduce(op.And, tests)
    if safe.const is not None and not safe.const:
        return False

    def version(lean: bool) -> list[Value]:
        starts = [
            op.Reshape(slot.initial, compute_shape(shape)).value if lean and shape else slot.initial
            for slot, shape in zip(loop.carried, shapes)
        ]
        for inner in extremes:
            inner.attributes = {**inner.attributes, "tested": int(lean)}
        return copy_of(replace(node, inputs=[*node.inputs[:2], *starts]), {} if lean else {PLAIN: True})

    for output, value in zip(node.outputs, op.cond(safe, lambda: version(True), lambda: version(False))):
        define(output, value)
    return True


def reduce_along_rows(node: Node) -> bool:
    """Loop(ReduceMax(h[:, None] + w, 0)) -> Loop(ReduceMax(h + w.T, 1)), which has a node fewer and faster kernels"""
    body, changed = node.regions[0], False
    uses = readers(body) if any(inner.attributes.get("tested") for inner in body.nodes) else {}
    for total in [inner for inner in body.nodes if uses and inner.op in ("Add", "Mul")]:
        extremes: list[Any] = uses[total.outputs[0]]
        sides = [(made_by(x, "Unsqueeze"), w) for x, w in (operands(total), operands(total)[::-1])]
        for column, w in sides if all(map(_is_down_columns, extremes)) else ():
            if column and operands(column)[1].sizes == (1,) and w.type.rank == 2 and w.region is not body:
                turned = op.Transpose(w)
                with before(total, body):
                    [rows] = op.rebuild(total, [column.inputs[0], turned.value])
                    axes = op.tensor(np.array([1])).value
                for each in extremes:
                    each.inputs = [rows] if "axis" in each.attributes else [rows, axes]
                    each.attributes = {**each.attributes, **({"axis": 1} if "axis" in each.attributes else {})}
                changed = True
    if changed:
        op.current().add(node)
    return changed


def _is_down_columns(node: Node | Region) -> bool:
    if not isinstance(node, Node) or node.op not in _EXTREMES or not node.attributes.get("tested"):
        return False
    axes = (node.attributes["axis"],) if "axis" in node.attributes else operands(node)[1].sizes
    return axes == (0,) and operands(node)[0].type.rank == 2 and not node.attributes["keepdims"]


def _is_guarded(node: Node) -> bool:
    return operands(node)[0].type.dtype.kind == "f" and not node.attributes.get("tested")


def _steady_shapes(loop: Loop) -> Iterator[tuple[Any, ...] | None]:
    """For each state whose sizes might change by broadcasting, those that every trip gives it."""
    for slot in loop.carried:
        shape = slot.result.type.shape
        is_open = isinstance(slot.parameter.type, TensorType) and not is_visible(slot.parameter.type.shape)
        yield shape if is_open and is_visible(shape) and not made_by(slot.initial, "Placeholder") else None
