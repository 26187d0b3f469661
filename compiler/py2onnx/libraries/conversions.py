"""The program's values as tensors, sizes and numbers."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import SequenceType, Value
from py2onnx.libraries import list_types
from py2onnx.ops import Tensor
from py2onnx.ops.core import dtype_of
from py2onnx.ops.integers import check_width, require_fit
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import (
    Array,
    Choice,
    Interpreter,
    PyValue,
    Range,
    Rows,
    Text,
    is_number,
    item_types,
    lists,
)


def to_tensor(vm: Interpreter, value: PyValue, dtype: np.dtype[Any] | None = None) -> Tensor:
    """What `np.asarray(value, dtype)` holds; but with no `dtype`, a Python number stays weak."""
    value = vm.narrow(vm.lift(value))
    if isinstance(value, Choice) and dtype is not None and all(is_number(option) for _, option in value.options):
        *others, (_, last) = value.options
        result = op.tensor(last, dtype)
        for guard, option in others:
            result = op.Where(guard, op.tensor(option, dtype), result)
        return result
    value = vm.settle(value)
    if isinstance(value, Array):
        return cast(vm.data(value), dtype)
    if isinstance(value, (Tensor, int, float, complex, np.generic)):
        if isinstance(value, Tensor) and value.weak and dtype is not None:
            require_fit(value, dtype)
        return cast(value, dtype)
    if isinstance(value, (range, Range)):
        return op.tensor(op.arange(value.start, value.stop, value.step), dtype)
    items = sequence_items(vm, value)
    if items is not None:
        return _from_items(vm, items, dtype)
    if value is None:
        doubt = "NumPy may turn None into an object or NaN here, which a graph does not; write `np.nan`"
        raise Raised(TypeError("expected an array or a number, not 'NoneType'"), doubt=doubt)
    if parser.lookup(vm, vm.type_of(value), "__array__") is not None:
        return to_tensor(vm, vm.call_method(value, "__array__"), dtype)
    kind = "string" if isinstance(value, (str, bytes, Text)) else "object"
    raise Refusal(f"{parser.describe(vm, value)} is used as an array, and {kind} arrays are not supported")


def cast(x: op.Operand, dtype: np.dtype[Any] | None) -> Tensor:
    """`x` in the `dtype` that the program asks for. NumPy drops an imaginary part where Python raises."""
    if dtype is not None and dtype.kind not in "bc" and dtype_of(x).kind == "c":
        if op.is_weak(x):
            raise Raised(TypeError("a real number is needed, not 'complex'"))
        x = op.Real(x)
    return op.tensor(x, dtype)


def sequence_items(vm: Interpreter, value: PyValue) -> lists.Items | None:
    """The items of a list, deque or tuple, and None for anything else."""
    is_sequence = isinstance(value, (tuple, list, deque, Rows))
    return lists.content(vm, value) if is_sequence else None


def _from_items(vm: Interpreter, items: lists.Items, dtype: np.dtype[Any] | None) -> Tensor:
    if isinstance(items, tuple) and vm.is_known(items):
        return to_tensor(vm, vm.call_now(np.array, (items, dtype)))
    return list_types.stacked(vm, items, lambda: _stacked(vm, items, dtype), dtype)


def _stacked(vm: Interpreter, items: lists.Items, dtype: np.dtype[Any] | None) -> Tensor:
    """`items` in `dtype`, or in one that holds all that they may be; with no items, the rank is as with some."""
    items = lists.filled_in(vm, items)
    dtype = list_types.common_dtype(vm, items) if dtype is None else dtype
    if isinstance(items, tuple):
        return op.Concat([op.Unsqueeze(to_tensor(vm, item, dtype), [0]) for item in items], 0)
    return op.tensor(np.zeros(0, dtype)) if isinstance(items.form, item_types.Nothing) else _from_rows(vm, items, dtype)


def _from_rows(vm: Interpreter, items: Rows, dtype: np.dtype[Any]) -> Tensor:
    if isinstance(items.form, item_types.Record) and (fields := lists.fields(vm, items)):
        return op.Concat([op.Unsqueeze(_stacked(vm, field, dtype), [1]) for field in fields], 1)
    if not _is_one_column(items.form):
        items = _as_arrays(vm, items, dtype)
        if not _is_one_column(items.form):
            raise Refusal("the items of this list differ in rank, so they make no array")
    stacked = parser.stack_column(lists.columns(vm, items)[0], items.length)
    form = items.form.item if isinstance(items.form, item_types.Nested) else items.form
    if isinstance(form, item_types.Number) and form.weak:
        require_fit(stacked, dtype)
    return op.tensor(stacked, dtype)


def _is_one_column(form: item_types.Form) -> bool:
    return (
        isinstance(form.item, item_types.Number)
        if isinstance(form, item_types.Nested)
        else isinstance(form, (item_types.Number, item_types.Data))
    )


def _as_arrays(vm: Interpreter, items: Rows, dtype: np.dtype[Any]) -> Rows:
    """Each of `items` as an array of `dtype`."""

    def convert(item: PyValue) -> Array:
        return vm.new_array(to_tensor(vm, item, dtype))

    converted = vm.new_list()
    vm.each(items, lambda item: lists.append(vm, converted, vm.split(item, convert)))
    return lists.to_rows(vm, lists.content(vm, converted))


def to_tensors(vm: Interpreter, value: PyValue, promote: list_types.Promotion = np.result_type) -> list[Tensor] | Value:
    """The arrays in an iterable: a list, or a sequence if their number is known only at run time."""
    value = vm.settle(vm.lift(value))
    if isinstance(value, Array) and not isinstance(vm.data(value).size_of(0), int):
        return op.SplitToSequence(vm.data(value), keepdims=0)
    items = lists.filled_in(vm, vm.items(value))
    if isinstance(items, tuple):
        return [to_tensor(vm, item) for item in items]
    if isinstance(items.length, int) and items.length <= 16:
        return [to_tensor(vm, item) for item in lists.unroll(vm, items, "")]
    if isinstance(items.form, item_types.Same) and items.form.value is None:  # `[None] * n`, not filled yet
        vm.check(op.equal(items.length, 0), TypeError, "an item of this list is still None")
        return []
    if isinstance(items.form, item_types.Nothing):
        return []
    if not _is_one_column(items.form):
        rows = _as_arrays(vm, items, list_types.joined_dtype(vm, items, promote))
        if not _is_one_column(rows.form):
            return [to_tensor(vm, item) for item in lists.unroll(vm, items, "joining arrays of different ranks")]
        items = rows
    column = lists.columns(vm, items)[0]
    return column if isinstance(column.type, SequenceType) else op.SplitToSequence(column, keepdims=0)


def to_number(vm: Interpreter, value: PyValue) -> Any:
    value = vm.settle(value)
    if isinstance(value, (int, float, complex, np.generic)):
        return value
    data = to_tensor(vm, value)
    if data.ndim:
        raise Refusal(f"an array of rank {data.ndim} is given where only a scalar is supported")
    return data if data.const is None else op.known(data) if data.weak else data.const[()]


def to_index(vm: Interpreter, value: PyValue) -> int | Tensor:
    """Python's `operator.index`."""
    value = vm.settle(value)
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, Tensor) or (isinstance(value, Array) and value.wrapper is None):
        data = to_tensor(vm, value)
        if data.ndim == 0 and (data.dtype.kind in "iu" or (data.weak and data.dtype == bool)):
            if data.dtype == np.uint64:
                check_width(data <= op.INT64_MAX)
            index: int | Tensor = op.known(Tensor(data.astype(np.int64).value, weak=True))
            return index
    elif not is_number(value) and parser.lookup(vm, vm.type_of(value), "__index__"):
        return to_index(vm, parser.special(vm, "__index__", value))
    raise Raised(TypeError(f"'{vm.type_of(value).__name__}' object cannot be interpreted as an integer"))


def to_sizes(vm: Interpreter, value: PyValue) -> tuple[int | Tensor, ...]:
    value = vm.settle(vm.lift(value))
    if is_number(value) or (isinstance(value, Array) and vm.data(value).ndim == 0):
        return (to_index(vm, value),)
    return tuple(to_index(vm, item) for item in vm.known_items(value, "the rank of the result"))
