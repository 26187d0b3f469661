"""`sum`, `min`, `max`, `any` and `all`: one operator where the items are numbers of one type, and a loop elsewhere."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.libraries.python.common import (
    MISSING,
    holds_python_numbers,
    is_empty_form,
    is_nonzero,
    number_column,
    pick,
    weak,
)
from py2onnx.libraries.python.keys import in_any_order
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.ops.integers import exact
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, PyValue, Rows, is_number, lists

_FEW = 8  # numbers that are cheaper one by one than as a column


def _stored(vm: Interpreter, iterable: PyValue) -> lists.Items | None:
    """The items of `iterable`, if it holds them already."""
    is_vector = isinstance(iterable, Array) and iterable.wrapper is None and vm.data(iterable).ndim == 1
    if is_vector and not vm.is_known(iterable):
        return lists.of_numbers(vm.data(iterable), weak=False)
    return vm.items(iterable) if is_vector or vm.type_of(iterable) in (list, tuple, range) else None


def _fold(vm: Interpreter, name: str, iterable: PyValue, start: Any) -> PyValue:
    """`sum` or `math.prod`. The numbers that a loop gives are set aside, and reduced together after it."""
    total, numbers = vm.heap.new(start, name="the total"), vm.new_list()

    def include(item: PyValue) -> None:
        vm.heap.set(total, vm.binary(name, vm.read(total), item))

    def include_all(items: lists.Items) -> None:
        column, so_far = number_column(vm, items), vm.read(total)
        if column is not None and column.dtype != np.float16 and is_number(so_far):
            vm.heap.set(total, _reduced(vm, name, so_far, column, items))
        elif vm.is_known(items, so_far) and name == "add":
            vm.heap.set(total, vm.call_now(sum, (items, so_far)))  # from Python 3.12 on, not a plain series of `+`
        elif not is_empty_form(items):
            vm.each(items, include)

    def take(item: PyValue) -> None:
        waiting = lists.content(vm, numbers)
        if isinstance(item, Tensor) or type(item) in (float, complex):
            return lists.append(vm, numbers, item)
        if not is_empty_form(waiting):
            include_all(waiting)
            lists.store(vm, numbers, ())
        include(item)

    iterable = in_any_order(vm, iterable)
    items = _stored(vm, iterable)
    if items is None:
        vm.each(iterable, take)
        items = lists.content(vm, numbers)
    include_all(items)
    return vm.read(total)


def _reduced(vm: Interpreter, name: str, start: Any, column: Tensor, items: lists.Items) -> PyValue:
    is_weak = holds_python_numbers(items) and op.is_weak(start)
    dtype = op.result_type(start, column.dtype.type(0).item() if holds_python_numbers(items) else column)
    reduction = op.ReduceSum if name == "add" else op.ReduceProd
    column = column.astype(np.int64 if is_weak and dtype.kind == "b" else dtype)
    whole = Tensor(reduction(column, keepdims=0).value, is_weak)
    if is_weak and column.dtype == np.int64 and vm.type_of(start) is int:
        if column.const is not None:
            return vm.binary(name, start, (sum if name == "add" else math.prod)(column.const.tolist()))
        reduces = whole.value.node is not None and whole.value.node.op.startswith("Reduce")
        return vm.binary(name, start, weak(exact(whole) if reduces else whole))
    neutral = type(start) is int and start == (name == "mul")
    total = op.known(whole if neutral else whole + start if name == "add" else whole * start)
    if vm.type_of(total) is vm.type_of(start):
        return total
    return pick(vm, is_nonzero(vm, lists.length(items)), total, start)


@library.define(sum)
def sum_(vm: Interpreter, iterable: PyValue, /, start: PyValue = 0) -> PyValue:
    if issubclass(vm.type_of(start), str):
        raise Raised(TypeError("sum() can't sum strings [use ''.join(seq) instead]"))
    return _fold(vm, "add", iterable, start)


@library.define(math.prod)
def product(vm: Interpreter, iterable: PyValue, /, *, start: PyValue = 1) -> PyValue:
    return _fold(vm, "mul", iterable, start)


def keys_of(vm: Interpreter, items: lists.Items, key: Any) -> lists.Items:
    if key is None or is_empty_form(items):
        return items
    if isinstance(items, tuple):
        return tuple(vm.call(key, item) for item in items)
    keys: lists.Items = vm.items(vm.call(map, key, items))
    return keys


def _without_later_nans(column: Tensor, failure: Failure) -> Tensor:
    """Python keeps its first item until a comparison holds. So NaN wins in the first place, and nowhere else."""
    if column.dtype.kind != "f":
        return column
    return op.Where(op.IsNaN(column), op.Gather(column, 0, failure=failure), column)


def _best_place(keys: Any, largest: bool) -> int:
    best = 0
    for place in range(1, len(keys)):
        if keys[place] > keys[best] if largest else keys[place] < keys[best]:
            best = place
    return best


def _best_of_few(vm: Interpreter, largest: bool, items: tuple[PyValue, ...], keys: tuple[Any, ...]) -> PyValue:
    best, best_key = items[0], keys[0]
    for item, key in zip(items[1:], keys[1:], strict=True):
        alike = is_number(key) and is_number(best_key) and vm.type_of(key) is vm.type_of(best_key)
        if items is keys and alike and op.result_type(key).kind != "f" and not vm.is_known(key, best_key):
            best = best_key = op.known((op.maximum if largest else op.minimum)(best, item))
            continue
        better = vm.truth(vm.binary("gt" if largest else "lt", key, best_key))
        best = pick(vm, better, item, best)
        best_key = best if items is keys else pick(vm, better, key, best_key)
    return best


def _best(vm: Interpreter, largest: bool, items: lists.Items, key: Any, failure: Failure) -> PyValue:
    if is_empty_form(items):
        raise Raised(failure.kind(failure.message))
    keys = keys_of(vm, items, key)
    if isinstance(items, tuple) and isinstance(keys, tuple):
        if len(keys) <= _FEW or vm.is_known(keys) or not all(map(is_number, keys)):
            return _best_of_few(vm, largest, items, keys)
        keys = lists.to_rows(vm, keys)
    column = number_column(vm, keys)
    if column is not None and key is None:
        reduction = op.ReduceMax if largest else op.ReduceMin
        best = reduction(_without_later_nans(column, failure), keepdims=0, failure=failure)
        vm.builder.assume(op.as_size(lists.length(items)) - 1)  # or the run fails, so later code needs no empty case
        return op.known(Tensor(best.value, holds_python_numbers(keys)))
    vm.check(vm.truth(lists.length(items)), failure.kind, failure.message)
    if column is None:
        return lists.item(vm, items, vm.call(_best_place, keys, largest))
    place = (op.ArgMax if largest else op.ArgMin)(_without_later_nans(column, failure), keepdims=0)
    return lists.item(vm, items, weak(place))


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    failure = Failure(ValueError, f"{function.__name__}() arg is an empty sequence")

    @library.define(function)
    def extreme(
        vm: Interpreter, first: object, /, *more: object, key: PyValue = None, default: object = MISSING
    ) -> PyValue:
        if more and default is not MISSING:
            raise Raised(TypeError(f"Cannot specify a default for {function.__name__}() with multiple arguments"))
        items = (first, *more) if more else vm.items(first if key is not None else in_any_order(vm, first))
        has_items = default is MISSING or (not is_empty_form(items) and vm.truth(lists.length(items)))
        return vm.branch(has_items, lambda: _best(vm, function is max, items, key, failure), lambda: default)

    return extreme


maximum, minimum = _extreme(max), _extreme(min)


def _some(vm: Interpreter, iterable: PyValue, wanted: bool) -> PyValue:
    """Whether the truth of some item is `wanted`."""
    iterable = in_any_order(vm, iterable)
    items = _stored(vm, iterable)
    if isinstance(items, Rows) and (column := number_column(vm, items)) is not None:
        return weak(op.ReduceMax(column.astype(bool) if wanted else op.Not(column), keepdims=0))

    def is_wanted(item: PyValue) -> Any:
        return vm.truth(item) if wanted else parser.negate(vm.truth(item))

    found = vm.heap.new(False)
    if isinstance(items, tuple) and all(map(is_number, items)):
        for item in items:
            vm.heap.set(found, weak(vm.read(found) | is_wanted(item)))
        return vm.read(found)

    def look(item: PyValue) -> Any:
        vm.heap.set(found, is_wanted(item))
        return vm.read(found)

    vm.each(iterable, look, may_stop=True)
    return vm.read(found)


@library.define(any)
def any_(vm: Interpreter, iterable: PyValue, /) -> PyValue:
    return _some(vm, iterable, True)


@library.define(all)
def all_(vm: Interpreter, iterable: PyValue, /) -> PyValue:
    return parser.negate(_some(vm, iterable, False))
