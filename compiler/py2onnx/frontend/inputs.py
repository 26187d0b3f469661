"""The graph's inputs, and the values that the program receives for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from py2onnx import frameworks
from py2onnx import ops as op
from py2onnx.ir import SequenceType, Size, Symbol, TensorType, Value, dims
from py2onnx.ops import Tensor
from py2onnx.ops.builder import claim_symbols
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.lists import item_aliases, lists
from py2onnx.parser.state import orders, value_kinds
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import make_tuple
from py2onnx.program.layout import Constant, Group, Layout, Leaf
from py2onnx.program.record import fields_of
from py2onnx.program.specs import example_of


@dataclass(frozen=True, eq=False)
class Mutable:
    """An array, a list or a dict among the arguments."""

    name: str
    value: Any
    cell: Cell


class Inputs:
    def __init__(
        self,
        vm: Interpreter,
        layouts: tuple[Layout, ...],
        examples: Sequence[Any],
        variables: Mapping[str, type | None],
    ) -> None:
        self.vm, self.layouts, self._variables = vm, layouts, variables
        vm.builder.differentiated = frozenset(variables)
        self._examples = example_of(list(examples))
        self._named: dict[str, Size] = {}
        self.mutable: list[Mutable] = []
        self.constants: dict[str, Any] = {}

    def declare(self) -> list[Any]:
        return [self._value(*pair) for pair in zip(self.layouts, self._examples, strict=True)]

    def _value(self, layout: Layout, example: Any) -> Any:
        vm = self.vm
        if isinstance(layout, Constant):
            self.constants[layout.name] = layout.value
            return vm.lift(layout.value)
        if isinstance(layout, Leaf):
            return self._leaf(layout, example)
        assert isinstance(layout, Group)
        if layout.kind == "record":
            return self._record(layout, example)
        parts = example.values() if layout.kind == "dict" else example
        items = [self._value(*pair) for pair in zip(layout.items, parts, strict=True)]
        if layout.kind in ("tuple", "namedtuple"):
            return make_tuple(type(example), items)
        made = type(example)()
        cell = vm.heap.adopt(made)[0]
        vm.heap.set(cell, tuple(items) if layout.kind == "list" else dict(zip(layout.keys, items, strict=True)))
        self._watch(layout.name, made, cell)
        return made

    def _record(self, layout: Group, example: Any) -> Any:
        vm, examples = self.vm, fields_of(example) or {}
        fields = {key: self._value(item, examples[key]) for key, item in zip(layout.keys, layout.items, strict=True)}
        made = value_kinds.blank(type(example), example)
        for cell in vm.heap.adopt(made):
            only_repeats = isinstance(example, dict) and cell.holds == "attributes"
            names = getattr(example, "__dict__", ()) if only_repeats else fields
            vm.heap.set(cell, {name: fields.get(name) for name in names})
            cause = f"this changes the argument `{layout.name}`, a `{layout.type_name}`, which a graph cannot hand back"
            item_aliases.forbid_writes(vm, cell, cause, "return a new one, or pass its fields in a plain dict")
        return made

    def _leaf(self, leaf: Leaf, example: Any) -> Any:
        vm, dtype = self.vm, np.dtype(leaf.dtype)
        framework = frameworks.named(leaf.framework) if leaf.framework else None
        wrapper = framework.tensor_type if framework else self._variables.get(leaf.name)
        if leaf.form in ("number", "scalar"):
            value = self._input(leaf, TensorType(dtype, ()))
            vm.builder.examples[value] = np.array(example, dtype)
            return vm.new_array(Tensor(value), wrapper) if wrapper else Tensor(value, weak=leaf.form == "number")
        if leaf.form == "arrays":
            made = vm.new_list(self._sequence(leaf, [frameworks.as_numpy(item) for item in example], wrapper))
        else:
            sizes = (len(example),) if leaf.form == "numbers" else frameworks.as_numpy(example).shape
            shape = tuple(self._size(leaf, axis, size) for axis, size in enumerate(sizes))
            data = Tensor(self._input(leaf, TensorType(dtype, shape)))
            if leaf.form != "numbers":
                array = vm.new_array(data, wrapper)
                if framework and not framework.takes_arrays:  # `argument_orders` checks this where it matters
                    orders.record(vm, array.storage, orders.row_major(data.ndim))
                self._watch(leaf.name, array, array.storage)
                return array
            made = vm.new_list(lists.of_numbers(data, weak=leaf.item_form == "number"))
        self._watch(leaf.name, made, vm.heap.contents_cell(made))
        return made

    def _sequence(self, leaf: Leaf, items: list[np.ndarray], wrapper: type | None) -> Any:
        found = [set(sizes) for sizes in zip(*(item.shape for item in items), strict=True)]
        examples = tuple(sizes.pop() if len(sizes) == 1 else None for sizes in found)
        shape = tuple(size if isinstance(size, int) else None for size in leaf.shape)
        sequence = self._input(leaf, SequenceType(np.dtype(leaf.dtype), shape, examples))
        _check_item_sizes(leaf.name, sequence)
        length = op.SequenceLength(sequence)
        for symbol in dims.symbols(op.as_size(length)):
            symbol.name, symbol.example = f"len({leaf.name})", len(items)
        rows = lists.of_arrays(self.vm, sequence, wrapper)
        if not leaf.shape:  # 0-d arrays: the column of a list of scalars is a tensor
            column = op.cond(length > 0, lambda: op.ConcatFromSequence(sequence, 0, 1), lambda: np.zeros(0, leaf.dtype))
            rows = replace(rows, columns=(column.value,))
        return rows

    def _input(self, leaf: Leaf, kind: TensorType | SequenceType) -> Value:
        value = self.vm.builder.region.add_parameter(Value(kind, leaf.name))
        claim_symbols(value)
        return value

    def _size(self, leaf: Leaf, axis: int, example: int) -> Size:
        declared = leaf.shape[axis]
        if isinstance(declared, int):
            return declared
        name = declared or f"{leaf.name}_{axis}"
        while declared is None and name in self._named:
            name += "_"
        return self._named.setdefault(name, dims.of(Symbol(name, example, is_input_dimension=True)))

    def _watch(self, name: str, value: Any, cell: Cell) -> None:
        self.mutable.append(Mutable(name, value, cell))
        self.vm.heap.journal.arguments[cell] = self.vm.heap.peek(cell)

    def apply_pins(self) -> None:
        builder = self.vm.builder
        for value in builder.region.parameters:
            if isinstance(value.type, TensorType):
                value.type = TensorType(value.type.dtype, tuple(map(builder.resolve, value.type.shape)))


def _check_item_sizes(name: str, sequence: Value) -> None:
    """The runtime holds a tensor against its declared sizes, but not the items of a sequence."""
    shape = sequence.type.shape
    fixed = {axis: size for axis, size in enumerate(shape) if isinstance(size, int)}
    if not fixed:
        return
    # One more item, of other sizes, keeps the passes and the runtime from answering with the declared ones.
    other = np.zeros([int(size == 0) for size in shape], sequence.type.dtype)
    unknown = op.SequenceInsert(sequence, other)

    def check_item(trip: Tensor) -> Any:
        item = op.SequenceAt(unknown, trip)
        for axis, size in fixed.items():
            message = f"each item of `{name}` must have size {size} along axis {axis}"
            op.check(op.equal(item.size_of(axis), size), ValueError, message)
        return None, [], []

    op.loop(op.SequenceLength(sequence), None, [], check_item)
