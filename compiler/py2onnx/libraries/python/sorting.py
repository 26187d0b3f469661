"""`sorted`, `list.sort` and `bisect`."""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries.python import reductions
from py2onnx.libraries.python.common import is_empty_form, really, weak
from py2onnx.libraries.python.keys import in_any_order
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue, Rows, item_types, lists

_FEW_OBJECTS = 32  # that keep their identity, each as a choice among all of them


def _columns(vm: Interpreter, keys: Rows) -> list[Tensor] | None:
    """The keys as columns of numbers, the most significant first, if they are numbers or tuples of them."""
    form = keys.form
    if isinstance(form, item_types.Number) or (
        isinstance(form, item_types.Data) and not form.rank and not form.wrapper
    ):
        return [Tensor(lists.columns(vm, keys)[0])]
    parts = [_columns(vm, field) for field in lists.fields(vm, keys) or ()]
    return [column for part in parts for column in part or ()] if parts and all(parts) else None


def _order_by_columns(vm: Interpreter, columns: list[Tensor], reverse: bool) -> Tensor:
    order = None
    for column in reversed(columns):  # each pass is stable, so it keeps the order of the ones before
        if column.dtype.kind == "f":
            has_nan = op.ReduceMax(op.IsNaN(column), keepdims=0)
            vm.check(op.Not(has_nan), NotImplementedError, "a graph cannot repeat the order in which Python sorts NaN")
        column = column.astype(np.int64) if column.dtype.kind == "b" else column
        column = column if order is None else op.Gather(column, order)
        places = op.TopK(column, column.size_of(0), largest=reverse)[1]
        order = places if order is None else op.Gather(order, places)
    assert order is not None
    return order


def _order_by_comparing(keys: Any, reverse: bool) -> list[int]:
    order: list[int] = []
    for index in range(len(keys)):
        key, low, high = keys[index], 0, index
        while low < high:
            middle = (low + high) // 2
            other = keys[order[middle]]
            if other < key if reverse else key < other:
                high = middle
            else:
                low = middle + 1
        order.insert(low, index)
    return order


def _order(vm: Interpreter, keys: lists.Items, reverse: bool) -> lists.Items:
    if isinstance(keys, tuple) and vm.is_known(keys):
        known = vm.constant(keys, "sorting")
        return tuple(really(sorted, range(len(known)), key=known.__getitem__, reverse=reverse))
    try:
        columns = _columns(vm, lists.to_rows(vm, keys))
    except Refusal:  # they are objects that rows cannot hold
        columns = None
    if columns:
        return lists.of_numbers(_order_by_columns(vm, columns, reverse), weak=True)
    order: lists.Items = vm.items(vm.call(_order_by_comparing, keys, reverse))
    return order


def _sorted(vm: Interpreter, items: lists.Items, key: Any, reverse: bool) -> lists.Items:
    keys = reductions.keys_of(vm, items, key)
    if is_empty_form(items) or (isinstance(items, tuple) and len(items) == 1):
        return items
    order = _order(vm, keys, reverse)
    if isinstance(items, tuple) and (isinstance(order, tuple) or len(items) <= _FEW_OBJECTS):
        return tuple(lists.item(vm, items, weak(lists.item(vm, order, index))) for index in range(len(items)))
    places = Tensor(lists.to_rows(vm, order).columns[0])
    return lists.take(vm, items, places)


@library.define(list.sort)
def sort(vm: Interpreter, self: PyValue, /, *, key: PyValue = None, reverse: PyValue = False) -> None:
    def run(descending: bool) -> None:
        lists.store(vm, self, _sorted(vm, lists.content(vm, self), key, descending))

    vm.branch(vm.truth(reverse), lambda: run(True), lambda: run(False))


@library.define(sorted)
def sorted_(vm: Interpreter, iterable: PyValue, /, *, key: PyValue = None, reverse: PyValue = False) -> PyValue:
    result = vm.new_list(vm.items(iterable if key is not None else in_any_order(vm, iterable)))
    sort(vm, result, key=key, reverse=reverse)
    return result


# Bisection


def _bisect(items: Any, x: Any, low: int, high: int | None, key: Any, right: bool) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    end = len(items) if high is None else high
    while low < end:
        middle = (low + end) // 2
        probe = items[middle] if key is None else key(items[middle])
        if x < probe if right else not probe < x:
            end = middle
        else:
            low = middle + 1
    return low


@library.inline(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


@library.inline(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


@library.inline(bisect.insort_left)
def _insert_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, False), x)


@library.inline(bisect.insort_right)
def _insert_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)
