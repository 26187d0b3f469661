"""From the graph's flat outputs back to the structure that Python returns."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from py2onnx import frameworks
from py2onnx.program.complex_data import unpacked
from py2onnx.program.layout import Constant, Given, Group, Layout, Leaf, Maybe, Table, leaves
from py2onnx.program.record import Record

Builder: TypeAlias = Callable[[Sequence[Any]], Any]
GIVEN = -1  # after the runtime's outputs come the caller's arguments, by name


def result_builder(layout: Layout, positions: Mapping[str, int]) -> Builder:
    """A function from the runtime's list of outputs to the result. It is made once, to keep calls cheap."""
    match layout:
        case Leaf():
            position, convert = positions[layout.name], _converter(layout)
            read = unpacked if layout.is_complex else lambda value: value
            return lambda outputs: None if outputs[position] is None else convert(read(outputs[position]))
        case Constant():
            return lambda outputs: layout.value
        case Group():
            pack, items = _packer(layout), [result_builder(item, positions) for item in layout.items]
            return lambda outputs: pack([item(outputs) for item in items])
        case Given():
            return lambda outputs: _as_returned(outputs[GIVEN][layout.argument])
        case Table():
            return _table_builder(layout, positions)
        case Maybe():
            inner, used = result_builder(layout.inner, positions), [positions[leaf.name] for leaf in leaves(layout)]
            return lambda outputs: None if all(outputs[at] is None for at in used) else inner(outputs)


def _as_returned(argument: Any) -> Any:
    framework = frameworks.of(argument)
    return frameworks.as_numpy(argument) if framework and not framework.returns_tensors else argument


def _table_builder(table: Table, positions: Mapping[str, int]) -> Builder:
    fields = list(leaves(table))
    columns = [result_builder(leaf, positions) for leaf in fields]

    def row_builder(layout: Layout) -> Builder:
        if isinstance(layout, Leaf):
            index = fields.index(layout)
            return lambda cells: cells[index]
        if isinstance(layout, Group):
            pack, items = _packer(layout), [row_builder(item) for item in layout.items]
            return lambda cells: pack([item(cells) for item in items])
        return result_builder(layout, {})

    row = row_builder(table.row)
    return lambda outputs: [row(cells) for cells in zip(*(column(outputs) for column in columns))]


def _packer(group: Group) -> Callable[[list[Any]], Any]:
    if group.kind == "dict":
        return lambda items: dict(zip(group.keys, items))
    if group.kind == "record":
        return lambda items: Record(zip(group.keys, items))
    if group.kind == "namedtuple":
        make: Any = collections.namedtuple
        name = group.type_name if group.type_name.isidentifier() else "Result"
        return make(name, group.keys, rename=True)._make  # type: ignore[no-any-return]
    return tuple if group.kind == "tuple" else list


def _converter(leaf: Leaf) -> Callable[[Any], Any]:
    if leaf.form == "lists":
        row = _list_converter(leaf.item_form or "number", leaf.framework)
        return lambda rows: [tuple(row(item)) if leaf.tuples else row(item) for item in rows]
    if leaf.form in ("arrays", "numbers"):
        return _list_converter(leaf.item_form or ("array" if leaf.form == "arrays" else "number"), leaf.framework)
    return _item_converter(leaf.form, leaf.framework)


def _list_converter(form: str, package: str) -> Callable[[Any], list[Any]]:
    item = _item_converter(form, package)

    def convert(values: Any) -> list[Any]:
        if form == "number" and isinstance(values, np.ndarray) and values.ndim == 1:
            return list(values.tolist())
        return [item(np.asarray(value)) for value in values]

    return convert


def _item_converter(form: str, package: str) -> Callable[[Any], Any]:
    if form == "variable" and package and (framework := frameworks.named(package)):
        return framework.from_numpy
    # The rank is looked at on each call: a sum that starts as `0` is a number after zero trips, and else an array.
    if form == "number":
        return lambda array: array if array.ndim else array.item()
    if form == "scalar":
        return lambda array: array if array.ndim else array[()]
    return lambda array: array
