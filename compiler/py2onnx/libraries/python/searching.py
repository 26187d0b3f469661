"""Searching and comparing lists, tuples and deques."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.libraries.convention import Index
from py2onnx.libraries.python.common import (
    COMPARISONS,
    holds_python_numbers,
    is_empty_form,
    methods,
    number_column,
    pick,
    weak,
)
from py2onnx.libraries.python.library import library
from py2onnx.libraries.python.sequences import KINDS, family, slice_indices, sliced
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, Rows, is_number, item_types, lists

_FEW = 8  # comparisons that are cheaper one by one than as a column


def _beside(python_numbers: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Python's numbers as they compare with NumPy's of `dtype`."""
    return python_numbers.astype(dtype) if dtype.kind == "f" else python_numbers


def _number_parts(vm: Interpreter, items: lists.Items, value: PyValue) -> list[tuple[Tensor, Any]] | None:
    """Columns, each with the number that it must equal, where `value` is a number or a tuple of them."""
    if (column := number_column(vm, items)) is not None:
        if is_number(value) and holds_python_numbers(items) and not op.is_weak(value):
            column = _beside(column, op.result_type(value))
        return [(column, value)] if is_number(value) else None
    if not isinstance(items, Rows) or not isinstance(value, tuple) or not isinstance(items.form, item_types.Record):
        return None
    if not issubclass(items.form.kind, tuple) or not value or len(value) != len(items.form.fields):
        return None
    parts = [_number_parts(vm, *pair) for pair in zip(lists.fields(vm, items) or (), value, strict=True)]
    return None if None in parts else [pair for part in parts for pair in part or ()]


def _hits(vm: Interpreter, items: lists.Items, value: PyValue) -> Tensor | None:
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


@library.define(*methods("__contains__", *KINDS))
def contains(vm: Interpreter, self: PyValue, value: PyValue, /) -> PyValue:
    items = lists.content(vm, self)
    if (hits := _hits(vm, items, value)) is not None:
        return weak(op.ReduceMax(hits, keepdims=0))
    if not isinstance(items, tuple) or not _is_numeric((value, items)):
        return parser.search(vm, items, value)
    found: Any = False
    for item in items:
        found = weak(found | parser.matches(vm, item, value))
        if found is True:
            break
    return found


@library.define(*methods("count", *KINDS))
def count(vm: Interpreter, self: PyValue, value: PyValue, /) -> PyValue:
    items = lists.content(vm, self)
    if (hits := _hits(vm, items, value)) is not None:
        return weak(op.ReduceSum(hits.astype(np.int64), keepdims=0))
    total = vm.heap.new(0)
    vm.each(items, lambda item: vm.heap.set(total, weak(vm.read(total) + parser.matches(vm, item, value))))
    return vm.read(total)


def find(vm: Interpreter, items: lists.Items, value: PyValue) -> PyValue:
    """The position of the first item that equals `value`; the length if there is none."""
    if (hits := _hits(vm, items, value)) is not None:
        return weak(op.ArgMax(op.Concat([hits, np.ones(1, bool)], 0), keepdims=0))
    passed = vm.heap.new(0)

    def look(item: PyValue) -> Any:
        found = parser.matches(vm, item, value)
        vm.heap.set(passed, weak(vm.read(passed) + parser.negate(found)))
        return found

    vm.each(items, look, may_stop=True)
    return vm.read(passed)


@library.define(*methods("index", *KINDS))
def index(vm: Interpreter, self: PyValue, value: PyValue, start: Index = 0, stop: Index | None = None, /) -> PyValue:
    items = lists.content(vm, self)
    part = sliced(vm, items, slice(start, stop))
    place = find(vm, part, value)
    vm.check(op.less(place, lists.length(part)), ValueError, f"the value is not in the {vm.type_of(self).__name__}")
    return weak(place + slice_indices(slice(start, None), lists.length(items))[0])


# Comparisons


def equal(vm: Interpreter, a: lists.Items, b: lists.Items) -> PyValue:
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
            return parser.matches(vm, lists.item(vm, a, place), lists.item(vm, b, place))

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


def _are_like_numbers(a: lists.Items, b: lists.Items) -> bool:
    return isinstance(a, Rows) and isinstance(b, Rows) and isinstance(a.form, item_types.Number) and a.form == b.form


def _first_other_number(vm: Interpreter, a: Any, b: Any) -> PyValue:
    common = op.minimum(a.length, b.length)
    differs = op.Not(op.equal(Tensor(a.columns[0])[:common], Tensor(b.columns[0])[:common]))
    return weak(op.ArgMax(op.Concat([differs, np.ones(1, bool)], 0), keepdims=0))


def _ordered(vm: Interpreter, name: str, a: lists.Items, b: lists.Items) -> PyValue:
    by_length = vm.binary(name, lists.length(a), lists.length(b))
    if is_empty_form(a) or is_empty_form(b):
        return by_length
    if isinstance(a, Rows) or isinstance(b, Rows):
        place = _first_other_number(vm, a, b) if _are_like_numbers(a, b) else vm.call(_first_difference, a, b)
        inside = vm.truth(op.less(place, op.minimum(lists.length(a), lists.length(b))))
        return vm.branch(
            inside, lambda: vm.binary(name, lists.item(vm, a, place), lists.item(vm, b, place)), lambda: by_length
        )
    if len(a) == len(b) == 1 and type(a[0]) is type(b[0]) is list and a[0] is not b[0]:
        return vm.binary(name, a[0], b[0])  # which finds out by itself whether they are equal
    same = parser.matches(vm, a[0], b[0])
    if same is not False and all(map(is_number, (*a, *b))):
        return pick(vm, same, _ordered(vm, name, a[1:], b[1:]), vm.truth(vm.binary(name, a[0], b[0])))

    def by_first() -> Any:
        verdict = vm.binary(name, a[0], b[0])
        return vm.truth(verdict) if is_number(verdict) else verdict

    return vm.branch(same, lambda: _ordered(vm, name, a[1:], b[1:]), by_first)


def _comparison(name: str) -> Callable[..., Any]:
    @library.define(*methods(f"__{name}__", *KINDS))
    def compare(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
        if family(vm, other) is not family(vm, self):
            return NotImplemented
        a, b = lists.content(vm, self), lists.content(vm, other)
        if name in ("eq", "ne"):
            return equal(vm, a, b) if name == "eq" else parser.negate(equal(vm, a, b))
        return _ordered(vm, name, a, b)

    return compare


for _each in COMPARISONS:
    _comparison(_each)
