"""Copying a `Loop`: it stops carrying what is invariant, and what follows from the trip number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, Symbol, TensorType, Value, dims
from py2onnx.ir.editing import with_sizes
from py2onnx.ir.loops import ENTERED, Carried, Loop
from py2onnx.ir.queries import is_small, is_true, made_by, reads
from py2onnx.ops import Tensor
from py2onnx.ops.builder import claim_symbols
from py2onnx.ops.inserting import placeholder
from py2onnx.ops.sizes import compute, compute_shape, given_positive, is_visible, number, symbol_of

if TYPE_CHECKING:
    from py2onnx.passes.simplify.copier import Copier


def entry_test(count: Value | None, condition: Value | None) -> Tensor:
    """Whether a loop makes its first trip."""
    return op.And(True if count is None else op.Greater(count, 0), True if condition is None else condition)


def no_rows(dtype: np.dtype, row_shape: Sequence[Size | None]) -> Value:
    """What a loop stacks in no trips."""
    sizes = [dims.maximum(size, 0) if size is not None and is_visible([size]) else 0 for size in row_shape]
    return op.full(compute_shape([0, *sizes]), 0, dtype).value


def _is_predictable(copier: Copier, parameter: Value, result: Value) -> bool:
    """Whether the sizes after a trip follow from those before it."""
    own = {symbol for size in (*parameter.type.shape, number(parameter)) for symbol in dims.symbols(size)}
    sizes = (*result.type.shape, *([number(result)] if parameter.sizes else []))
    return None not in sizes and all(
        s in own or copier.translate(dims.of(s)) is not None for size in sizes for s in dims.symbols(size)
    )


def copy_loop(copier: Copier, node: Node) -> None:
    _LoopCopy(copier, Loop(node)).run()


class _LoopCopy:
    def __init__(self, copier: Copier, old: Loop) -> None:
        self.copier, self.builder, self.old = copier, copier.builder, old
        self.count, self.condition = (value and copier.read(value) for value in (old.count, old.condition))
        self.limit = None if self.count is None else op.as_size(self.count)
        self.starts = {slot: copier.read(slot.initial) for slot in old.carried}
        self.entered = copier.conditions.resolve(entry_test(self.count, self.condition).value)
        self.body = Region(self.builder.region)
        self.number = dims.fresh("trip")
        self.trip = self.body.add_parameter(Value(old.trip.type, old.trip.name, sizes=(self.number,)))
        claim_symbols(self.trip)
        self.twins: dict[Carried, Carried] = {}  # for each slot that repeats another, that other

    def run(self) -> None:
        copier, old = self.copier, self.old
        if self.entered.const is not None and not self.entered.const:
            return self._skip()
        slots = self._without_invariants()
        growth = self._size_growth(slots)
        steps = {slot: step for slot in slots if (step := self._counter_step(slot)) is not None}
        copier.unsettled |= len(slots) < len(old.carried) or bool(growth or steps)
        parameters, results = self._copy_body(slots, growth, steps)
        for slot, parameter, result in zip(slots, parameters, results[1:]):
            copier.unsettled |= _is_predictable(copier, parameter, result) > _is_predictable(
                copier, slot.parameter, slot.result
            )
        go_on, *rows = results[0], *results[1 + len(slots) :]
        if is_true(go_on) and self.count is not None and self.condition is not None:
            self.count, self.condition = op.Where(self.condition, self.count, 0).value, None
            self.limit = op.as_size(self.count)
        trips = None
        if is_true(go_on) and self.limit is not None:
            trips = given_positive(self.limit) if is_true(self.entered) else dims.maximum(self.limit, 0)
            trips = self.limit if self.builder.is_nonnegative(self.limit) and not is_true(self.entered) else trips
        finals = [self._final(slot, parameter, trips) for slot, parameter in zip(slots, parameters)]
        length = dims.fresh() if trips is None else trips
        stacks = {row: self._stack(scan.output, row, length) for scan, row in zip(old.scanned, rows)}
        self.body.results = [*results[: 1 + len(slots)], *stacks]
        self.builder.location = old.node.location
        inputs = [self.count, self.condition, *map(self._start, slots, parameters)]
        attributes = {**old.node.attributes, **({ENTERED: True} if is_true(self.entered) else {})}
        self.builder.add(Node("Loop", inputs, [*finals, *stacks.values()], attributes, [self.body], old.node.location))
        for slot, final in zip(slots, finals):
            if trips is not None and slot in steps:
                final = op.Add(self.starts[slot], op.Mul(compute(steps[slot]), compute(trips))).value
            copier.bind(slot.output, copier.known_number(slot.output) or final)
        for slot, twin in self.twins.items():
            copier.bind(slot.output, copier.values[twin.output])
        for scan, row in zip(old.scanned, rows):
            copier.bind(scan.output, stacks[row])

    def _skip(self) -> None:
        for slot in self.old.carried:
            self.copier.values[slot.output] = self.starts[slot]
        for scan in self.old.scanned:
            shape = self.copier.translate_all(scan.output.type.shape[1:])
            self.copier.bind(scan.output, no_rows(scan.output.type.dtype, shape))
        self.copier.unsettled = True

    def _without_invariants(self) -> list[Carried]:
        copier, body = self.copier, self.old.body
        read = {value for node in body.nodes for value in reads(node)}.union(body.results)
        slots: dict[tuple[Value, Value], Carried] = {}
        for slot, start in self.starts.items():
            last = None if slot.result.region is body else copier.read(slot.result)
            if slot.result is slot.parameter or last is start:
                value = start
            elif last is not None and (
                made_by(start, "Placeholder") or (slot.parameter not in read and is_true(self.entered))
            ):
                value = last
            elif last is not None and slot.parameter not in read and is_small(last) and last.type == start.type:
                value = op.Where(self.entered, last, start).value
            else:
                if (twin := slots.setdefault((start, slot.result), slot)) is not slot:
                    self.twins[slot] = twin
                continue
            for old in (slot.parameter, slot.output):
                copier.values[old] = value
            if not made_by(value, "Placeholder") and value is start:
                copier.bind(slot.parameter, value)
        return list(slots.values())

    def _size_growth(self, slots: list[Carried]) -> dict[Symbol, Size]:
        """The sizes of carried tensors that stay as they are, or grow evenly, as functions of the trip number."""
        places = [
            (symbol, None if made_by(self.starts[slot], "Placeholder") else first, after)
            for slot in slots
            if isinstance(slot.parameter.type, TensorType)
            for before, first, after in zip(
                slot.parameter.type.shape, self.starts[slot].type.shape, slot.result.type.shape
            )
            if (symbol := symbol_of(before)) and self.copier.translate(before) is None
        ]
        guess = {symbol: first for symbol, first, _ in places if first is not None and is_visible([first])}
        steady = dict(guess)

        def under_guess(size: Size | None) -> Size | None:
            def replacement(symbol: Symbol) -> Size | None:
                return steady[symbol] if symbol in steady else self.copier.symbols.get(symbol)

            new = None if size is None else dims.substitute(size, replacement)
            return new if is_visible([new]) else None

        while wrong := [
            s for s, first, after in places if s in steady and not first == steady[s] == under_guess(after)
        ]:
            steady = {symbol: size for symbol, size in steady.items() if symbol not in wrong}
        growth = dict(steady)
        for symbol in guess.keys() - steady.keys():
            ways = {
                (first, under_guess(after - dims.of(symbol)))
                for s, first, after in places
                if s is symbol and after is not None
            }
            first, step = ways.pop()
            if not ways and first is not None and step is not None and dims.is_nonnegative(step):
                growth[symbol] = first + step * self.number
        return growth

    def _counter_step(self, slot: Carried) -> Size | None:
        before, after = number(slot.parameter), number(slot.result)
        if before is None or after is None or symbol_of(before) is None or self.copier.translate(before) is not None:
            return None
        return self.copier.translate(after - before)

    def _copy_body(
        self, slots: list[Carried], growth: dict[Symbol, Size], steps: dict[Carried, Size]
    ) -> tuple[list[Value], list[Value]]:
        copier, builder, old = self.copier, self.builder, self.old
        strides = {slot: compute(step) for slot, step in steps.items()}
        parameters = []
        with builder.inside(self.body):
            copier.bind(old.trip, self.trip)
            if self.limit is not None:
                builder.assume(given_positive(self.limit) - 1 - self.number)
            for symbol, size in growth.items():
                copier.symbols.set(symbol, size)
            for slot in slots:
                type_ = with_sizes(slot.parameter.type, copier.translate_all(slot.parameter.type.shape))
                parameters.append(self.body.add_parameter(copier.define(slot.parameter, type_)))
                claim_symbols(parameters[-1])
                value = copier.known_number(slot.parameter) or parameters[-1]
                if slot in steps:
                    op.as_size(self.starts[slot])
                    value = op.Add(self.starts[slot], op.Mul(strides[slot], self.trip)).value
                    if dims.is_nonnegative(number(slot.parameter) or -1):
                        builder.assume(op.as_size(value))
                copier.bind(slot.parameter, value)
            for slot, twin in self.twins.items():
                copier.bind(slot.parameter, copier.values[twin.parameter])
            copier.copy_all(old.body.nodes)
            results = [copier.read(value) for value in (old.go_on, *(slot.result for slot in slots))]
            results[1:] = [p if made_by(r, "Placeholder") else r for p, r in zip(parameters, results[1:])]
            return parameters, results + [copier.read(scan.result) for scan in old.scanned]

    def _start(self, slot: Carried, parameter: Value) -> Value:
        return placeholder(parameter.type) if made_by(self.starts[slot], "Placeholder") else self.starts[slot]

    def _final(self, slot: Carried, parameter: Value, trips: Size | None) -> Value:
        counter, shape = symbol_of(self.number), []
        for size, recorded in zip(parameter.type.shape, slot.output.type.shape):
            if size is not None:
                size = dims.substitute(size, lambda symbol: trips if symbol is counter else None)
            shape.append(size if is_visible([size]) else self.copier.translate(recorded))
        return self.copier.define(slot.output, with_sizes(parameter.type, shape))

    def _stack(self, old: Value, row: Value, length: Size) -> Value:
        recorded = self.copier.translate_all(old.type.shape[1:])
        pairs = list(zip(row.type.shape, recorded))
        if row.region is self.body:  # after no trips, the runtime knows only the constant sizes that the row declares
            row.type = with_sizes(row.type, [earlier if isinstance(earlier, int) else size for size, earlier in pairs])
        shape = [size if earlier is None and is_visible([size]) else earlier for size, earlier in pairs]
        if not is_true(self.entered):  # a size such as `n - 2` may be negative where there is no trip
            shape = [
                size if size is None or self.builder.is_nonnegative(size) else dims.maximum(size, 0) for size in shape
            ]
        return Value(with_sizes(old.type, [length, *shape]), old.name)
