"""The graph's inputs, and the values that the program receives for them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import SequenceType, Size, Symbol, TensorType, Value, dims
from py2onnx.layout import Constant, Group, Layout, Leaf
from py2onnx.ops import Tensor
from py2onnx.ops.builder import claim_symbols
from py2onnx.parser import lists
from py2onnx.parser.heap import Cell
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import make_tuple
from py2onnx.specs import example_of


class Inputs:
    def __init__(
        self, vm: Interpreter, layouts: tuple[Layout, ...], examples: Sequence[Any], variables: Collection[str]
    ) -> None:
        self.vm, self.layouts, self._variables = vm, layouts, variables
        self._examples = example_of(list(examples))
        self._named: dict[str, Size] = {}
        # Each mutable argument: its name, the example's memory, its cell, and what that held at first.
        self._mutable: list[tuple[str, Any, Cell, Any]] = []

    def declare(self) -> list[Any]:
        return [self._value(*pair) for pair in zip(self.layouts, self._examples, strict=True)]

    def _value(self, layout: Layout, example: Any) -> Any:
        vm = self.vm
        if isinstance(layout, Constant):
            return vm.lift(layout.value)
        if isinstance(layout, Leaf):
            return self._leaf(layout, example)
        assert isinstance(layout, Group)
        parts = example.values() if layout.kind == "dict" else example
        items = [self._value(*pair) for pair in zip(layout.items, parts, strict=True)]
        if layout.kind in ("tuple", "namedtuple"):
            return make_tuple(type(example), items)
        made = type(example)()
        cell = vm.heap.adopt(made)[0]
        vm.heap.set(cell, tuple(items) if layout.kind == "list" else dict(zip(layout.keys, items, strict=True)))
        self._watch(layout.name, example, cell)
        return made

    def _leaf(self, leaf: Leaf, example: Any) -> Any:
        vm, dtype = self.vm, np.dtype(leaf.dtype)
        wanted = dtype.kind == "f" and any(
            leaf.name == name or leaf.name.startswith(f"{name}.") for name in self._variables
        )
        wrapper = vm.wrapper if wanted or "variable" in (leaf.form, leaf.item_form) else None
        if leaf.form in ("number", "scalar"):
            value = self._input(leaf, TensorType(dtype, ()))
            vm.builder.examples[value] = np.array(example, dtype)
            return vm.new_array(Tensor(value), wrapper) if wrapper else Tensor(value, weak=leaf.form == "number")
        if leaf.form == "arrays":
            made = vm.new_list(self._sequence(leaf, [_memory(item) for item in example], wrapper))
        else:
            sizes = (len(example),) if leaf.form == "numbers" else example.shape
            shape = tuple(self._size(leaf, axis, size) for axis, size in enumerate(sizes))
            data = Tensor(self._input(leaf, TensorType(dtype, shape)))
            if leaf.form != "numbers":
                array = vm.new_array(data, wrapper)
                self._watch(leaf.name, _memory(example), array.storage)
                return array
            made = vm.new_list(lists.of_numbers(data, weak=leaf.item_form == "number"))
        self._watch(leaf.name, example, vm.heap.contents_cell(made))
        return made

    def _sequence(self, leaf: Leaf, items: list[np.ndarray], wrapper: type | None) -> Any:
        found = [set(sizes) for sizes in zip(*(item.shape for item in items), strict=True)]
        examples = tuple(sizes.pop() if len(sizes) == 1 else None for sizes in found)
        shape = tuple(size if isinstance(size, int) else None for size in leaf.shape)
        sequence = self._input(leaf, SequenceType(np.dtype(leaf.dtype), shape, examples))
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

    def _watch(self, name: str, example: Any, cell: Cell) -> None:
        self._mutable.append((name, example, cell, self.vm.heap.get(cell)))

    def refuse_shared_writes(self) -> None:
        """The graph's inputs are separate, so a write through one example must not have reached another."""
        written = [entry for entry in self._mutable if self.vm.heap.get(entry[2]) is not entry[3]]
        for (name, example, _, _), (other, other_example, _, _) in itertools.product(written, self._mutable):
            if _overlap(example, other_example, same_argument=name == other):
                both = f"two items of `{name}`" if name == other else f"`{name}` and `{other}`"
                cause = f"the examples for {both} share memory, and the program writes to `{name}`"
                raise Refusal(cause, "pass copies: a graph's inputs are always separate")

    def apply_pins(self) -> None:
        builder = self.vm.builder
        for value in builder.region.parameters:
            if isinstance(value.type, TensorType):
                value.type = TensorType(value.type.dtype, tuple(map(builder.resolve, value.type.shape)))


def _memory(example: Any) -> np.ndarray:
    return example if isinstance(example, np.ndarray) else np.asarray(example.array)


def _overlap(a: Any, b: Any, same_argument: bool) -> bool:
    def arrays_of(example: Any) -> list[np.ndarray]:
        items = example if isinstance(example, list) else [example]
        return [array for item in items if isinstance(array := getattr(item, "array", item), np.ndarray)]

    if a is b and not same_argument:
        return True
    pairs = itertools.combinations(arrays_of(a), 2) if same_argument else itertools.product(arrays_of(a), arrays_of(b))
    return any(np.shares_memory(*pair) for pair in pairs)
