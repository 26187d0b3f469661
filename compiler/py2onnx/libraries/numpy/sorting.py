"""Sorting, searching, and sets. Every sort is stable, which is one of the orders that each `kind` allows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import strong
from py2onnx.libraries.numpy.defining import along, every, flat, only
from py2onnx.libraries.numpy.library import in_any_order, library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_FEW = 32  # with so few on one side, comparing all pairs is faster than a search


def ordered(x: Tensor, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The sorted values, and the positions that they came from."""
    return op.TopK(x, x.size_of(axis), axis, largest=0)


@library.define(np.sort)
def _sort(a: Tensor, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Tensor:
    return ordered(*along(a, axis))[0]


@library.define(np.argsort, np.ndarray.argsort, on_known="call")
def _argsort(a: Tensor, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Tensor:
    return ordered(*along(a, axis))[1]


@library.define(np.ndarray.sort, on_known="compile")
def _sort_in_place(
    vm: Interpreter, self: PyValue, /, axis: int = -1, kind: str | None = None, *, stable: bool | None = None
) -> PyValue:
    memory.store(vm, memory.destination(vm, self), ordered(vm.data(self), axis)[0])


def _partitioned(vm: Interpreter, a: Tensor, kth: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    x, axis = along(a, axis)
    length = x.size_of(axis)
    vm.check(every((kth >= -length) & (kth < length)) | op.equal(x.size, 0), ValueError, "kth is out of bounds")
    vm.builder.warn("NumPy does not define the order on either side of a partition; in the graph both sides are sorted")
    return ordered(x, axis)


@library.define(np.partition, on_known="call")
def _partition(vm: Interpreter, a: Tensor, kth: Tensor, axis: int | None = -1, kind: str = "introselect") -> Tensor:
    return _partitioned(vm, a, kth, axis)[0]


@library.define(np.argpartition, np.ndarray.argpartition, on_known="call")
def _argpartition(vm: Interpreter, a: Tensor, kth: Tensor, axis: int | None = -1, kind: str = "introselect") -> Tensor:
    return _partitioned(vm, a, kth, axis)[1]


@library.define(np.ndarray.partition, on_known="compile")
def _partition_in_place(
    vm: Interpreter, self: PyValue, /, kth: Tensor, axis: int = -1, kind: str = "introselect"
) -> PyValue:
    memory.store(vm, memory.destination(vm, self), _partitioned(vm, vm.data(self), kth, axis)[0])


def _refined(order: Tensor, key: Tensor, axis: int) -> Tensor:
    """`order`, sorted again by a more significant `key`."""
    return op.GatherElements(order, ordered(op.GatherElements(key, order, axis), axis)[1], axis)


def _order_by_rows(keys: Tensor, axis: int) -> Tensor:
    """`np.lexsort` of the rows of one array."""
    shape = keys.shape[1:]
    start = op.Expand(op.Unsqueeze(op.arange(shape[axis]), range(1, len(shape) - axis)), shape)
    [order], _ = op.loop(
        keys.size_of(0), None, [start], lambda i, so_far: (None, [_refined(so_far, keys[i], axis)], [])
    )
    return op.tensor(order)


@library.define(np.lexsort, on_known="call")
def _lexsort(vm: Interpreter, keys: PyValue, axis: int = -1) -> Tensor:
    if not isinstance(items := conversions.sequence_items(vm, keys), tuple):
        table = conversions.to_tensor(vm, keys)
        vm.check(op.tensor(table.size_of(0)) > 0, TypeError, "need sequence of keys with len > 0 in lexsort")
        return _order_by_rows(table, op.normalize_axis(axis, table.ndim - 1))
    vm.check(bool(items), TypeError, "need sequence of keys with len > 0 in lexsort")
    first, *others = (conversions.to_tensor(vm, key) for key in items)
    order = ordered(first, axis)[1]
    for key in others:
        vm.check(op.equal(key.size, first.size), ValueError, "all keys need to be the same shape")
        order = _refined(order, key, axis)
    return order


def _is_few(x: Tensor) -> bool:
    return all(isinstance(size, int) for size in x.dims) and int(x.size) <= _FEW


def search(table: Tensor, values: Tensor, side: str = "left") -> Tensor:
    """How many elements of the sorted `table` come before each of `values`. NaN comes last."""
    table, values = op.promote(strong(table), strong(values))

    def before(entry: Tensor, value: Tensor) -> Tensor:
        plain = entry < value if side == "left" else entry <= value
        if value.dtype.kind != "f":
            return plain
        return plain | (op.IsNaN(value) & ~op.IsNaN(entry) if side == "left" else op.IsNaN(value))

    if not values.ndim or _is_few(table):
        return op.ReduceSum(op.Cast(before(table, values[..., None]), np.int64), [-1], 0)

    def halve(_: Tensor, width: Tensor, start: Tensor) -> Any:
        half = op.Div(width, 2)
        middle = start + half
        moved_on = op.Where(before(op.Gather(table, middle - 1), values), middle, start)
        return width - half > 1, [width - half, moved_on], []

    width = op.tensor(table.size + 1)
    return op.tensor(op.loop(None, width > 1, [width, op.zeros_like(values, np.int64)], halve)[0][1])


@library.define(np.searchsorted, np.ndarray.searchsorted, on_known="call")
def _searchsorted(a: Tensor, v: Tensor, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    if a.ndim != 1 or side not in ("left", "right"):
        raise Raised(ValueError("searchsorted takes a 1-D array, and the side 'left' or 'right'"))
    return search(a if sorter is None else op.Gather(a, sorter), v, side)


@library.define(np.digitize, on_known="call")
def _digitize(x: Tensor, bins: Tensor, right: bool = False) -> Tensor:
    rising, falling = every(bins[:-1] <= bins[1:]), every(bins[:-1] >= bins[1:])
    op.check(rising | falling, ValueError, "bins must be monotonically increasing or decreasing")
    found = search(op.Where(rising, bins, bins[::-1]), x, "left" if right else "right")
    return op.Where(rising, found, bins.size - found)


def _distinct(x: Tensor, axis: int, equal_nan: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`np.unique` with all of its results, by sorting and comparing neighbours."""
    length = x.size_of(axis)
    others = [each for each in range(x.ndim) if each != axis]
    if others:
        rows = op.Transpose(x, [*others, axis])
        keys = op.Reshape(rows, [op.ReduceProd(op.Shape(rows, 0, -1), keepdims=0), length])
        order = _order_by_rows(keys[::-1], 0)
        in_order = op.Gather(keys, order, 1)
        differs = op.ReduceMax(op.not_equal(in_order[:, 1:], in_order[:, :-1]), [0], 0)
    else:
        in_order, order = ordered(x)
        differs = op.not_equal(in_order[1:], in_order[:-1])
        differs = differs & ~op.IsNaN(in_order[:-1]) if equal_nan and x.dtype.kind == "f" else differs
    is_first = op.Reshape(op.Concat([np.array([True]), differs])[:length], [length])
    starts = op.NonZero(is_first)[0]
    first = op.Gather(order, starts)
    inverse = op.ScatterElements(order, order, op.CumSum(op.Cast(is_first, np.int64)) - 1)
    counts = op.Reshape(op.Concat([starts, op.shape_tensor([length])])[1:], starts.shape) - starts
    return op.Gather(x, first, axis), first, inverse, counts


@library.define(np.unique, wrap=in_any_order, on_known="call")
def _unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,  # without it, NumPy promises no order
) -> Tensor | tuple[Tensor, ...]:
    values, first, inverse, counts = _distinct(*along(ar, axis), equal_nan)
    if axis is None:
        inverse = op.Reshape(inverse, ar.shape)
    extras = [x for x, wanted in zip((first, inverse, counts), (return_index, return_inverse, return_counts)) if wanted]
    return (values, *extras) if extras else values


def _unique_with(target: Any) -> Callable[..., Any]:
    kind = type(target(np.zeros(1)))

    @library.define(target)
    def unique_with(x: Tensor) -> tuple[Tensor, ...]:
        values, first, inverse, counts = _distinct(flat(x), 0, equal_nan=False)
        found = {"values": values, "indices": first, "inverse_indices": op.Reshape(inverse, x.shape), "counts": counts}
        result: tuple[Tensor, ...] = kind(*(found[name] for name in kind._fields))
        return result

    return unique_with


for _each in (np.unique_all, np.unique_counts, np.unique_inverse):
    _unique_with(_each)


@library.define(np.isin, on_known="call")
def _isin(
    element: Tensor,
    test_elements: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    only(kind, "kind", None, "sort", "table")  # like `assume_unique`, it changes only the speed
    element, table = op.promote(strong(element), flat(test_elements))
    if not element.ndim or _is_few(table):
        found = op.ReduceMax(op.equal(element[..., None], table), [-1], 0)
    else:
        table = ordered(table)[0]
        place = search(table, element)
        found = (place < table.size) & op.equal(op.Gather(op.Pad(table, [0, 1], 0), place), element)
    return ~found if invert else found


@library.inline(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate([np.ravel(ar1), np.ravel(ar2)]))


@library.inline(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = np.ravel(ar1) if assume_unique else np.unique(ar1)
    return values[np.isin(values, ar2, invert=True)]


@library.inline(np.setxor1d)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return np.sort(np.concatenate([np.setdiff1d(ar1, ar2), np.setdiff1d(ar2, ar1)]))


@library.inline(np.intersect1d)
def _intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    left, left_first = np.unique(ar1, return_index=True)
    right, right_first = np.unique(ar2, return_index=True)
    shared = np.isin(left, right)
    values = left[shared].astype(np.result_type(left, right))
    return (values, left_first[shared], right_first[np.isin(right, left)]) if return_indices else values
