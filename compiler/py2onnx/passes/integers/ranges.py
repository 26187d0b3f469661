"""The least and the greatest value that each integer of a graph can have, given that no Python int overflows."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value, dims
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import operands
from py2onnx.ops import INT64_MAX, INT64_MIN, Trait
from py2onnx.ops.integers import EXACT, IDEAL, fits, operation

# No array has more elements (16 TiB of bytes), and no statement runs more often (days of Python doing nothing else).
_COUNTLESS = 2**44
_ROUNDS = 3  # each starts from what the last has proved, so stopping after any of them is sound
_LARGEST_CONSTANT = 1 << 16  # elements that are worth looking through


class Span(NamedTuple):
    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def fits(self) -> bool:
        return fits(self.low) and fits(self.high)

    def within(self, other: Span) -> Span:
        """The part that lies in `other`; its nearest end if there is none, as in code that is never reached."""
        return Span(*(min(max(end, other.low), other.high) for end in self))


_ANY = Span(INT64_MIN, INT64_MAX)


def _hull(spans: Iterable[Iterable[int]]) -> Span:
    ends = [end for span in spans for end in span]
    return Span(min(ends), max(ends))


def _of_dtype(dtype: np.dtype) -> Span:
    if dtype.kind in "iu":
        return Span(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return Span(0, 1) if dtype.kind == "b" else Span(2 * INT64_MIN, 2 * INT64_MAX)


class Ranges:
    """The span of a value holds if all of it is read. So a mask or a remainder must not rely on what it is taken of."""

    def __init__(self, body: Region) -> None:
        self.overflowing: set[Node] = set()  # the exact nodes whose result may not fit
        self._spans: dict[Value, Span] = {}
        self._choices: dict[Value, list[Value]] = {}  # for a value that is always one of these
        self._runs: dict[Region | None, int] = {body: 1}  # how often a region runs, at most
        for _ in range(_ROUNDS):
            self.overflowing.clear()
            self._visit(body)

    def __getitem__(self, value: Value) -> Span:
        if value not in self._spans:
            data = value.const
            if data is None or data.dtype.kind == "f" or data.size > _LARGEST_CONSTANT:
                return _of_dtype(value.type.dtype)
            self._spans[value] = Span(int(data.min()), int(data.max())) if data.size else Span(0, 0)
        return self._spans[value]

    def is_true(self, condition: Value) -> bool:
        return self[condition].low == 1

    def mask_of(self, node: Node) -> Value | None:
        """The operand of a `BitwiseAnd` that confines its result."""
        masks = [x for x in reversed(operands(node)) if self[x].low >= 0]
        return min(masks, key=lambda x: x.const is None, default=None)

    def _narrow(self, value: Value, span: Span) -> None:
        span = span.within(self[value])
        if value.sizes and all(map(dims.is_nonnegative, value.sizes)) and (value.node is None or value.node.regions):
            span = span.within(Span(0, INT64_MAX))
        self._spans[value] = span

    def _choose(self, value: Value, choices: list[Value]) -> None:
        if value.type.dtype == np.int64:
            self._choices[value] = choices
            self._narrow(value, _hull(self[choice] for choice in choices))

    def _visit(self, region: Region) -> None:
        for node in region.nodes:
            if node.op == "Loop":
                self._loop(Loop(node), self._runs[region])
            elif node.op == "If":
                for arm in node.regions:
                    self._runs[arm] = self._runs[region]
                    self._visit(arm)
                for output, *results in zip(node.outputs, *(arm.results for arm in node.regions)):
                    self._choose(output, results)
            elif node.outputs and node.outputs[0].type.dtype == np.int64:
                self._integer(node)
            elif node.outputs and node.outputs[0].type.dtype == bool and self._holds(node):
                self._spans[node.outputs[0]] = Span(1, 1)

    def _loop(self, loop: Loop, runs: int) -> None:
        trips = _COUNTLESS if loop.count is None else min(max(self[loop.count].high, 1), _COUNTLESS)
        self._runs[loop.body] = min(runs * trips, _COUNTLESS)
        self._narrow(loop.trip, Span(0, trips - 1))
        for slot in loop.carried:
            self._choose(slot.parameter, [slot.initial, slot.result])
        self._visit(loop.body)
        for slot in loop.carried:
            self._choose(slot.parameter, [slot.initial, slot.result])
            if slot.parameter in self._choices and self[slot.parameter].magnitude >= INT64_MAX:
                self._narrow(slot.parameter, self._counter(slot.parameter))
            self._choose(slot.output, [slot.parameter])
        for scan in loop.scanned:
            self._choose(scan.output, [scan.result])

    def _counter(self, parameter: Value) -> Span:
        """A value that is only ever added to is one of its starts, plus each step as often as its statement runs."""
        starts, low, high, never_wraps = [], 0, 0, True
        pending, seen = [parameter], set()
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            node = value.node
            if self[value].magnitude < INT64_MAX // 2 or value.region is None or value.region.parent is None:
                starts.append(self[value])
            elif value in self._choices:
                pending += self._choices[value]
            elif node is not None and node.op in ("Add", "Sub"):
                total, term = operands(node)
                if node.op == "Add" and self[term].magnitude > self[total].magnitude:
                    total, term = term, total
                runs = self._runs[value.region] * (1 if node.op == "Add" else -1)
                step = _hull([(0, self[term].low * runs, self[term].high * runs)])
                low, high, never_wraps = low + step.low, high + step.high, never_wraps and EXACT in node.attributes
                pending.append(total)
            else:
                starts.append(self[value])
        start = _hull(starts or [_ANY])
        span = Span(start.low + low, start.high + high)
        return span if span.fits or never_wraps else _ANY

    def _integer(self, node: Node) -> None:
        if node.op in ("Where", "Min", "Max"):
            self._choose(node.outputs[0], operands(node)[-2:])
        span = self._result(node, [self[x] for x in operands(node)])
        if not span.fits and EXACT in node.attributes:
            self.overflowing.add(node)
        elif not span.fits:
            span = _ANY
        for output in node.outputs:
            self._narrow(output, span)

    def _result(self, node: Node, spans: list[Span]) -> Span:
        match operation(node):
            case "Pow":
                most = IDEAL["Pow"](max(spans[0].magnitude, 1), spans[1].high)
                return Span(0 if spans[0].low >= 0 else -most, most)
            case "Abs":
                return Span(0, spans[0].magnitude)
            case "Mul" if node.inputs[0] is node.inputs[1]:
                return Span(0, spans[0].magnitude ** 2)
            case "LEFT" | "RIGHT" if spans[1].low < 0 and EXACT not in node.attributes:
                return _ANY
            case name if name in IDEAL:
                return _hull([[IDEAL[name](*corner) for corner in product(*spans)]])
            case "Min" | "Max" as name:
                return Span(*map(min if name == "Min" else max, zip(*spans)))
            case "Div":
                (low, high), divisor = spans[0], max(spans[1].low, 1)
                if spans[1].low < 0:
                    return Span(-spans[0].magnitude, spans[0].magnitude)
                return Span(min(low // divisor, 0), max(high // divisor, 0))
            case "Mod" if not node.attributes["fmod"]:
                return Span(min(spans[1].low + 1, 0), max(spans[1].high - 1, 0))
            case "BitwiseAnd" if (mask := self.mask_of(node)) is not None:
                return Span(0, self[mask].high)
            case "BitwiseAnd" | "BitwiseOr" | "BitwiseXor":
                limit = 1 << max(max(high, ~low) for low, high in spans).bit_length()
                return Span(0 if _hull(spans).low >= 0 else -limit, limit - 1)
            case "ReduceSum" | "CumSum":
                return _hull([(0, spans[0].low * _COUNTLESS, spans[0].high * _COUNTLESS)])
            case "ReduceProd":
                return Span(-1, 1) if spans[0].magnitude <= 1 else Span(2 * INT64_MIN, 2 * INT64_MAX)
            case "ReduceMax" | "ReduceMin" if node.failure is not None:  # so it is not of nothing
                return spans[0]
            case "Range":
                return _hull(spans[:2])
            case "Concat":
                return _hull(spans)
            case "Placeholder":
                return Span(0, 0)
            case name if op.has(node, Trait.COUNTS):
                return Span(0, _COUNTLESS)
            case name if op.has(node, Trait.COPIES) or name == "Cast":
                return spans[0]
        return _ANY

    def _magnitude(self, value: Value, depth: int = 8) -> float:
        """A bound on the size of a float64 that is made from integers and constants in a few steps."""
        if value.type.dtype.kind != "f":
            return float(self[value].magnitude)
        if value.const is not None:
            return float(np.abs(value.const).max(initial=0))
        node = value.node
        if node is None or not depth or value.type.dtype != np.float64:
            return np.inf
        sizes = [self._magnitude(x, depth - 1) for x in operands(node)[:2]]
        if (
            node.op == "Div"
            and (divisor := operands(node)[1].const) is not None
            and divisor.size == 1
            and divisor.any()
        ):
            return sizes[0] / sizes[1]
        if node.op in ("Add", "Sub", "Neg", "Abs", "Cast", "Floor", "Ceil", "Round"):
            return sum(sizes) + 1
        return sizes[0] * sizes[1] if node.op == "Mul" else np.inf

    def _holds(self, node: Node) -> bool:
        inputs = operands(node)
        if node.op == "ReduceMin":
            return self.is_true(inputs[0])
        if node.op in ("And", "Or"):
            return (all if node.op == "And" else any)(map(self.is_true, inputs))
        if node.op == "Less" and inputs[0].type.dtype == np.float64 and inputs[1].const is not None:
            return bool((self._magnitude(inputs[0]) < inputs[1].const).all())
        if len(inputs) != 2 or inputs[0].type.dtype.kind not in "iu":
            return False
        a, b = (self[x] for x in (inputs[::-1] if node.op.startswith("Greater") else inputs))
        return node.op.startswith(("Less", "Greater")) and a.high < b.low + node.op.endswith("Equal")
