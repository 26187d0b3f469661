"""Sorting, searching, and sets. Every sort is stable, which is one of the orders that each `kind` allows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import ordering
from py2onnx.kernels.axes import along, every, flat
from py2onnx.kernels.ordering import distinct, order_by_rows, ordered, refined, search
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import strong
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import in_any_order, library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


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


@library.define(np.lexsort, on_known="call")
def _lexsort(vm: Interpreter, keys: PyValue, axis: int = -1) -> Tensor:
    if not isinstance(items := conversions.sequence_items(vm, keys), tuple):
        table = conversions.to_tensor(vm, keys)
        vm.check(op.tensor(table.size_of(0)) > 0, TypeError, "need sequence of keys with len > 0 in lexsort")
        return order_by_rows(table, op.normalize_axis(axis, table.ndim - 1))
    vm.check(bool(items), TypeError, "need sequence of keys with len > 0 in lexsort")
    first, *others = (conversions.to_tensor(vm, key) for key in items)
    order = ordered(first, axis)[1]
    for key in others:
        vm.check(op.equal(key.size, first.size), ValueError, "all keys need to be the same shape")
        order = refined(order, key, axis)
    return order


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
    values, first, inverse, counts = distinct(*along(ar, axis), equal_nan)
    if axis is None:
        inverse = op.Reshape(inverse, ar.shape)
    extras = [x for x, wanted in zip((first, inverse, counts), (return_index, return_inverse, return_counts)) if wanted]
    return (values, *extras) if extras else values


def _unique_with(target: Any) -> Callable[..., Any]:
    kind = type(target(np.zeros(1)))

    @library.define(target)
    def unique_with(x: Tensor) -> tuple[Tensor, ...]:
        values, first, inverse, counts = distinct(flat(x), 0, equal_nan=False)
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
    found = ordering.is_among(element, table)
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
