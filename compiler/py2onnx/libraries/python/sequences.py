"""Reading lists, tuples and deques: items, slices, `+`, `*`, searches and comparisons."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import SequenceType
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, implements
from py2onnx.libraries.python.common import (
    COMPARISONS,
    holds_python_numbers,
    is_empty_form,
    methods,
    number_column,
    pick,
    weak,
)
from py2onnx.ops import Tensor
from py2onnx.parser import attributes, classes, forms, iteration, lists, operators
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Rows, is_number, make_tuple

_KINDS = (list, tuple, deque)
_LONGEST_REPEAT = 4096  # items that are kept one by one
_FEW = 8  # comparisons that are cheaper one by one than as a column


def _family(vm: Interpreter, value: Any) -> type | None:
    return next((kind for kind in _KINDS if issubclass(vm.type_of(value), kind)), None)


def _like(vm: Interpreter, model: Any, items: lists.Items) -> Any:
    """A new list or tuple, whichever `model` is."""
    return vm.new_list(items) if isinstance(model, list) else items


@implements(list)
def new_list(vm: Interpreter, iterable: Any = (), /) -> Any:
    return vm.new_list(vm.items(iterable))


@implements(tuple)
def new_tuple(vm: Interpreter, iterable: Any = (), /) -> Any:
    return vm.items(iterable)


@implements(tuple.__new__)
def new_tuple_subclass(vm: Interpreter, kind: Any, iterable: Any = (), /) -> Any:
    return vm.items(iterable) if kind is tuple else make_tuple(kind, vm.known_items(iterable, f"`{kind.__name__}`"))


@implements(*methods("__new__", object, list, deque, dict, set))
def allocate(vm: Interpreter, kind: Any, /, *args: object, **kwargs: object) -> Any:
    return classes.allocate(vm, kind)


@implements(len)
def length(vm: Interpreter, value: Any, /) -> Any:
    return conversions.to_index(vm, operators.special(vm, "__len__", value))


@implements(*methods("__len__", *_KINDS))
def own_length(vm: Interpreter, self: Any, /) -> Any:
    size = op.known(lists.length(lists.content(vm, self)))
    vm.builder.assume(op.as_size(size))
    return size


@implements(*methods("__iter__", *_KINDS))
def iterate(vm: Interpreter, self: Any, /) -> Any:
    return iteration.Cursor.make(vm, _walkable(vm, self), 0, 1)


@implements(*methods("__reversed__", *_KINDS))
def iterate_backwards(vm: Interpreter, self: Any, /) -> Any:
    return iteration.Cursor.make(vm, _walkable(vm, self), op.known(own_length(vm, self) - 1), -1)


def _walkable(vm: Interpreter, sequence: Any) -> Any:
    """A subclass with an `__iter__` of its own is walked through a copy of its items."""
    return sequence if iteration.indexed(vm, sequence) else lists.content(vm, sequence)


# Items and slices


def to_index(vm: Interpreter, owner: Any, index: Any) -> Index:
    if attributes.lookup(vm, vm.type_of(index), "__index__") is None:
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


@implements(*methods("__getitem__", *_KINDS))
def get_item(vm: Interpreter, self: Any, index: Any, /) -> Any:
    if isinstance(index, slice) and not isinstance(self, deque):
        return _like(vm, self, sliced(vm, lists.content(vm, self), to_slice(vm, index)))
    place = to_index(vm, self, index)
    vm.check(not is_empty_form(lists.content(vm, self)), IndexError, f"{vm.type_of(self).__name__} index out of range")
    return lists.get(vm, self, place)


@implements(slice)
def new_slice(*bounds: object) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise Raised(TypeError(f"slice expected 1 to 3 arguments, got {len(bounds)}"))
    return slice(*bounds)


@implements(slice.indices)
def indices_of_slice(vm: Interpreter, self: Any, size: Index, /) -> Any:
    vm.check(op.greater_equal(size, 0), ValueError, "length should not be negative")
    return slice_indices(to_slice(vm, self), size)


# `+` and `*`


@implements(list.__add__, tuple.__add__)
def add(vm: Interpreter, self: Any, other: Any, /) -> Any:
    if _family(vm, other) is not _family(vm, self):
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


@implements(*methods("__mul__ __rmul__", list, tuple))
def multiply(vm: Interpreter, self: Any, times: Any, /) -> Any:
    if not issubclass(vm.type_of(times), (int, np.integer)):
        return NotImplemented
    return _like(vm, self, repeated(vm, lists.content(vm, self), conversions.to_index(vm, times)))


# Searches


def _beside(python_numbers: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Python's numbers as they compare with NumPy's of `dtype`."""
    return python_numbers.astype(dtype) if dtype.kind == "f" else python_numbers


def _number_parts(vm: Interpreter, items: lists.Items, value: Any) -> list[tuple[Tensor, Any]] | None:
    """Columns, each with the number that it must equal, where `value` is a number or a tuple of them."""
    if (column := number_column(vm, items)) is not None:
        if is_number(value) and holds_python_numbers(items) and not op.is_weak(value):
            column = _beside(column, op.result_type(value))
        return [(column, value)] if is_number(value) else None
    if not isinstance(items, Rows) or not isinstance(value, tuple) or not isinstance(items.form, forms.Record):
        return None
    if not issubclass(items.form.kind, tuple) or not value or len(value) != len(items.form.fields):
        return None
    parts = [_number_parts(vm, *pair) for pair in zip(lists.fields(vm, items) or (), value, strict=True)]
    return None if None in parts else [pair for part in parts for pair in part or ()]


def _hits(vm: Interpreter, items: lists.Items, value: Any) -> Tensor | None:
    """Which of `items` equal `value`, if that takes no loop."""
    if isinstance(items, tuple) and len(items) > _FEW and isinstance(value, Tensor) and all(map(is_number, items)):
        items = lists.to_rows(vm, items)
    parts = _number_parts(vm, items, value)
    if parts is None:
        return None
    hits = op.tensor(True)
    for column, number in parts:
        hits = op.And(hits, op.equal(column, number))
    return hits


def _is_numeric(value: Any) -> bool:
    """Whether comparing `value` can neither fail nor have an effect."""
    return all(map(_is_numeric, value)) if type(value) is tuple else is_number(value) or type(value) is str


@implements(*methods("__contains__", *_KINDS))
def contains(vm: Interpreter, self: Any, value: Any, /) -> Any:
    items = lists.content(vm, self)
    if (hits := _hits(vm, items, value)) is not None:
        return weak(op.ReduceMax(hits, keepdims=0))
    if not isinstance(items, tuple) or not _is_numeric((value, items)):
        return operators.search(vm, items, value)
    found: Any = False
    for item in items:
        found = weak(found | operators.matches(vm, item, value))
        if found is True:
            break
    return found


@implements(*methods("count", *_KINDS))
def count(vm: Interpreter, self: Any, value: Any, /) -> Any:
    items = lists.content(vm, self)
    if (hits := _hits(vm, items, value)) is not None:
        return weak(op.ReduceSum(hits.astype(np.int64), keepdims=0))
    total = vm.heap.new(0)
    vm.each(items, lambda item: vm.heap.set(total, weak(vm.read(total) + operators.matches(vm, item, value))))
    return vm.read(total)


def find(vm: Interpreter, items: lists.Items, value: Any) -> Index:
    """The position of the first item that equals `value`; the length if there is none."""
    if (hits := _hits(vm, items, value)) is not None:
        place: Index = weak(op.ArgMax(op.Concat([hits, np.ones(1, bool)], 0), keepdims=0))
        return place
    passed = vm.heap.new(0)

    def look(item: Any) -> Any:
        found = operators.matches(vm, item, value)
        vm.heap.set(passed, weak(vm.read(passed) + operators.negate(found)))
        return found

    vm.each(items, look, may_stop=True)
    place = vm.read(passed)
    return place


@implements(*methods("index", *_KINDS))
def index(vm: Interpreter, self: Any, value: Any, start: Index = 0, stop: Index | None = None, /) -> Any:
    items = lists.content(vm, self)
    part = sliced(vm, items, slice(start, stop))
    place = find(vm, part, value)
    vm.check(op.less(place, lists.length(part)), ValueError, f"the value is not in the {vm.type_of(self).__name__}")
    return weak(place + slice_indices(slice(start, None), lists.length(items))[0])


# Comparisons


def equal(vm: Interpreter, a: lists.Items, b: lists.Items) -> Any:
    same = vm.truth(op.equal(lists.length(a), lists.length(b)))
    if same is False or is_empty_form(a) or is_empty_form(b):
        return same
    if isinstance(a, Rows) and isinstance(b, Rows):
        left, right = number_column(vm, a), number_column(vm, b)
        if left is None or right is None or a.form != b.form:
            return vm.branch(same, lambda: vm.call(_all_match, a, b), lambda: False)
        return vm.branch(same, lambda: weak(op.ReduceMin(op.equal(left, right), keepdims=0)), lambda: False)
    for place in range(len(a if isinstance(a, tuple) else b)):  # type: ignore[arg-type]

        def match(place: int = place) -> Any:
            return operators.matches(vm, lists.item(vm, a, place), lists.item(vm, b, place))

        if isinstance(a, tuple) and isinstance(b, tuple) and _is_numeric((a[place], b[place])):
            same = weak(same & match())
        else:
            same = vm.branch(vm.truth(same), match, lambda: False)
    return same


def _all_match(a: Any, b: Any) -> bool:
    return all(x == y for x, y in zip(a, b))


def _first_difference(a: Any, b: Any) -> int:
    place = 0
    while place < min(len(a), len(b)) and a[place] == b[place]:
        place += 1
    return place


def _ordered(vm: Interpreter, name: str, a: lists.Items, b: lists.Items) -> Any:
    by_length = vm.binary(name, lists.length(a), lists.length(b))
    if is_empty_form(a) or is_empty_form(b):
        return by_length
    if isinstance(a, Rows) or isinstance(b, Rows):
        place = vm.call(_first_difference, a, b)
        inside = vm.truth(op.less(place, op.minimum(lists.length(a), lists.length(b))))
        return vm.branch(
            inside, lambda: vm.binary(name, lists.item(vm, a, place), lists.item(vm, b, place)), lambda: by_length
        )
    same = operators.matches(vm, a[0], b[0])
    if same is not False and all(map(is_number, (*a, *b))):
        return pick(vm, same, _ordered(vm, name, a[1:], b[1:]), vm.truth(vm.binary(name, a[0], b[0])))

    def by_first() -> Any:
        verdict = vm.binary(name, a[0], b[0])
        return vm.truth(verdict) if is_number(verdict) else verdict

    return vm.branch(same, lambda: _ordered(vm, name, a[1:], b[1:]), by_first)


def _comparison(name: str) -> Callable[..., Any]:
    @implements(*methods(f"__{name}__", *_KINDS))
    def compare(vm: Interpreter, self: Any, other: Any, /) -> Any:
        if _family(vm, other) is not _family(vm, self):
            return NotImplemented
        a, b = lists.content(vm, self), lists.content(vm, other)
        if name in ("eq", "ne"):
            return equal(vm, a, b) if name == "eq" else operators.negate(equal(vm, a, b))
        return _ordered(vm, name, a, b)

    return compare


GENERATED = tuple(map(_comparison, COMPARISONS))
