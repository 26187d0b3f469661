"""Reading lists, tuples and deques: items, slices, `+` and `*`."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import SequenceType
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index
from py2onnx.libraries.python.common import (
    is_empty_form,
    methods,
    weak,
)
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, is_number, lists, make_tuple

KINDS = (list, tuple, deque)
_LONGEST_REPEAT = 4096  # items that are kept one by one


def family(vm: Interpreter, value: PyValue) -> type | None:
    return next((kind for kind in KINDS if issubclass(vm.type_of(value), kind)), None)


def _like(vm: Interpreter, model: Any, items: lists.Items) -> PyValue:
    """A new list or tuple, whichever `model` is."""
    return vm.new_list(items) if isinstance(model, list) else items


@library.define(list)
def new_list(vm: Interpreter, iterable: PyValue = (), /) -> PyValue:
    return vm.new_list(vm.items(iterable))


@library.define(tuple)
def new_tuple(vm: Interpreter, iterable: PyValue = (), /) -> PyValue:
    return vm.items(iterable)


@library.define(tuple.__new__)
def new_tuple_subclass(vm: Interpreter, kind: PyValue, iterable: PyValue = (), /) -> PyValue:
    return vm.items(iterable) if kind is tuple else make_tuple(kind, vm.known_items(iterable, f"`{kind.__name__}`"))


@library.define(*methods("__new__", object, list, deque, dict, set))
def allocate(vm: Interpreter, kind: PyValue, /, *args: object, **kwargs: object) -> PyValue:
    return parser.allocate(vm, kind)


@library.define(len)
def length(vm: Interpreter, value: PyValue, /) -> PyValue:
    return conversions.to_index(vm, parser.special(vm, "__len__", value))


@library.define(*methods("__len__", *KINDS))
def own_length(vm: Interpreter, self: PyValue, /) -> PyValue:
    size = op.known(lists.length(lists.content(vm, self)))
    vm.builder.assume(op.as_size(size))
    return size


@library.define(*methods("__iter__", *KINDS))
def iterate(vm: Interpreter, self: PyValue, /) -> PyValue:
    return parser.Cursor.make(vm, _walkable(vm, self), 0, 1)


@library.define(*methods("__reversed__", *KINDS))
def iterate_backwards(vm: Interpreter, self: PyValue, /) -> PyValue:
    return parser.Cursor.make(vm, _walkable(vm, self), op.known(own_length(vm, self) - 1), -1)


def _walkable(vm: Interpreter, sequence: Any) -> PyValue:
    """A subclass with an `__iter__` of its own is walked through a copy of its items."""
    return sequence if parser.indexed(vm, sequence) else lists.content(vm, sequence)


# Items and slices


def to_index(vm: Interpreter, owner: PyValue, index: PyValue) -> Index:
    if parser.lookup(vm, vm.type_of(index), "__index__") is None:
        kinds = vm.type_of(owner).__name__, vm.type_of(index).__name__
        raise Raised(TypeError("{} indices must be integers or slices, not {}".format(*kinds)))
    return conversions.to_index(vm, index)


def to_slice(vm: Interpreter, item: slice) -> slice:
    """`item` with bounds that are None, ints or weak Tensors."""
    parts = [vm.settle(part) for part in (item.start, item.stop, item.step)]
    start, stop, step = (None if part is None else conversions.to_index(vm, part) for part in parts)
    if step is not None:
        vm.check(op.not_equal(step, 0), ValueError, "slice step cannot be zero")
    return slice(start, stop, step)


def is_constant(item: slice) -> bool:
    return not any(isinstance(part, Tensor) for part in (item.start, item.stop, item.step))


def slice_indices(item: slice, size: Index) -> tuple[Index, Index, Index]:
    """Python's `item.indices(size)`."""
    step = 1 if item.step is None else item.step
    backwards = op.less(step, 0)
    low, high = op.where(backwards, -1, 0), size - backwards

    def bound(value: Any, default: Tensor) -> Any:
        if value is None:
            return weak(default)
        return weak(op.where(op.less(value, 0), op.maximum(value + size, low), op.minimum(value, high)))

    return bound(item.start, op.where(backwards, high, low)), bound(item.stop, op.where(backwards, low, high)), step


def sliced(vm: Interpreter, items: lists.Items, item: slice) -> lists.Items:
    if is_constant(item) and isinstance(items, tuple):
        return items[item]
    if is_empty_form(items) or (is_constant(item) and item in (slice(None), slice(0, None))):
        return lists.copy(vm, items)
    rows = lists.to_rows(vm, items)
    if rows.columns and not any(isinstance(column.type, SequenceType) for column in rows.columns):
        parts = [Tensor(column)[item] for column in rows.columns]
        return lists.copy(vm, replace(rows, columns=tuple(p.value for p in parts), length=parts[0].size_of(0)))
    if is_constant(item) and item in (slice(1, None), slice(None, -1)):  # spares a loop over the sequence
        place = 0 if item.start else op.known(rows.length - 1)
        rest = vm.branch(vm.truth(rows.length), lambda: lists.remove(vm, rows, place), lambda: rows)
        return lists.copy(vm, rest)
    return lists.take(vm, rows, op.arange(*slice_indices(item, rows.length)))


@library.define(*methods("__getitem__", *KINDS))
def get_item(vm: Interpreter, self: PyValue, index: PyValue, /) -> PyValue:
    if isinstance(index, slice) and not isinstance(self, deque):
        return _like(vm, self, sliced(vm, lists.content(vm, self), to_slice(vm, index)))
    place = to_index(vm, self, index)
    vm.check(not is_empty_form(lists.content(vm, self)), IndexError, f"{vm.type_of(self).__name__} index out of range")
    return lists.get(vm, self, place)


@library.define(slice)
def new_slice(*bounds: object) -> PyValue:
    if not 1 <= len(bounds) <= 3:
        raise Raised(TypeError(f"slice expected 1 to 3 arguments, got {len(bounds)}"))
    return slice(*bounds)


@library.define(slice.indices)
def indices_of_slice(vm: Interpreter, self: PyValue, size: Index, /) -> PyValue:
    vm.check(op.greater_equal(size, 0), ValueError, "length should not be negative")
    return slice_indices(to_slice(vm, self), size)


# `+` and `*`


@library.define(list.__add__, tuple.__add__)
def add(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
    if family(vm, other) is not family(vm, self):
        return NotImplemented
    return _like(vm, self, lists.concatenate(vm, lists.content(vm, self), lists.content(vm, other)))


def repeated(vm: Interpreter, items: lists.Items, times: Index) -> lists.Items:
    if is_empty_form(items):
        return ()
    if isinstance(items, tuple) and isinstance(times, int) and len(items) * times <= _LONGEST_REPEAT:
        return items * times
    size, times = lists.length(items), op.known(op.maximum(times, 0))
    if isinstance(items, tuple) and size == 1 and is_number(items[0]):
        return lists.of_numbers(op.full([times], items[0]), op.is_weak(items[0]))
    return lists.take(vm, items, op.Tile(op.arange(size), [times]), distinct=False)


@library.define(*methods("__mul__ __rmul__", list, tuple))
def multiply(vm: Interpreter, self: PyValue, times: PyValue, /) -> PyValue:
    kind = vm.type_of(times)
    if not issubclass(kind, np.integer) and (issubclass(kind, np.ndarray) or not parser.lookup(vm, kind, "__index__")):
        return NotImplemented
    return _like(vm, self, repeated(vm, lists.content(vm, self), conversions.to_index(vm, times)))
