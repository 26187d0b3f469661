"""Joining arrays, and splitting them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure, Value
from py2onnx.kernels.axes import at, flat
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Tensors
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import DTypeSpec, indices, require_cast, strong, to_dtype
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.shapes import NEW_AXES, moveaxis
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, Range, arrays, is_number, lists, orders

_MISFIT = Failure(ValueError, "need at least one array to join, and all of matching shapes")
_MANY_PARTS = 256


def _rank(parts: Tensors) -> int:
    if not isinstance(parts, Value) and not parts:
        raise Raised(ValueError("need at least one array to concatenate"))
    return parts.type.rank if isinstance(parts, Value) else parts[0].ndim


def _join(parts: Tensors, new_axes: Mapping[int, list[int]], axis: int, dtype: DTypeSpec, casting: str) -> Tensor:
    """Concatenate `parts`, after giving each the axes that `new_axes` lists for its rank."""
    for source in [parts.type.dtype] if isinstance(parts, Value) else [part.dtype for part in parts]:
        require_cast(source, to_dtype(dtype, source), casting)
    if not isinstance(parts, Value):
        xs = [op.Cast(part, to_dtype(dtype, part.dtype)) for part in parts]
        return op.Concat([op.Unsqueeze(x, new_axes.get(x.ndim, [])) for x in xs], axis)
    added = new_axes.get(parts.type.rank, [])
    axis = op.normalize_axis(axis, max(parts.type.rank + len(added), 1))
    joined = op.ConcatFromSequence(parts, axis - sum(new < axis for new in added), axis in added, _MISFIT)
    return op.Cast(op.Unsqueeze(joined, [new for new in added if new != axis]), to_dtype(dtype, joined.dtype))


@library.define(np.concatenate)
def concatenate(
    arrays: Tensors, /, axis: int | None = 0, out: None = None, *, dtype: DTypeSpec = None, casting: str = "same_kind"
) -> Tensor:
    if axis is None and isinstance(arrays, Value):
        sequence = arrays

        def add(index: Tensor, done: Value) -> Any:
            return None, [op.SequenceInsert(done, flat(op.SequenceAt(sequence, index)))], []

        [arrays], _ = op.loop(op.SequenceLength(sequence), None, [op.SequenceEmpty(sequence.type.dtype, [None])], add)
    elif axis is None and not isinstance(arrays, Value):
        common = op.result_type(*arrays) if arrays and dtype is None else None
        arrays = [flat(op.tensor(x, common)) for x in arrays]
    return _join(arrays, {}, axis or 0, dtype, casting)


@library.define(np.stack)
def stack(
    arrays: Tensors, axis: int = 0, out: None = None, *, dtype: DTypeSpec = None, casting: str = "same_kind"
) -> Tensor:
    rank = _rank(arrays)
    if not isinstance(arrays, Value) and any(x.ndim != rank for x in arrays):
        raise Raised(ValueError("all input arrays must have the same shape"))
    axis = op.normalize_axis(axis, rank + 1)
    return _join(arrays, {rank: [axis]}, axis, dtype, casting)


@library.define(np.vstack)
def _vstack(tup: Tensors, *, dtype: DTypeSpec = None, casting: str = "same_kind") -> Tensor:
    return _join(tup, NEW_AXES[2], 0, dtype, casting)


@library.define(np.hstack)
def _hstack(tup: Tensors, *, dtype: DTypeSpec = None, casting: str = "same_kind") -> Tensor:
    return _join(tup, NEW_AXES[1], int(_rank(tup) > 1), dtype, casting)


@library.define(np.dstack)
def _dstack(tup: Tensors) -> Tensor:
    return _join(tup, NEW_AXES[3], 2, None, "same_kind")


@library.define(np.column_stack)
def _column_stack(tup: Tensors) -> Tensor:
    return _join(tup, {0: [0, 1], 1: [1]}, 1, None, "same_kind")


@library.define(np.append)
def _append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return concatenate([strong(arr), strong(values)], axis)


@library.define(np.block)
def _block(vm: Interpreter, arrays: PyValue) -> Tensor:
    def assemble(value: PyValue) -> tuple[Tensor, int]:
        if not isinstance(value := vm.settle(value), list):
            return strong(conversions.to_tensor(vm, value)), 0
        parts = [assemble(item) for item in vm.known_items(value, "`numpy.block`")]
        if len({depth for _, depth in parts}) != 1:
            raise Raised(ValueError("List depths are mismatched, or a list is empty"))
        depth = parts[0][1] + 1
        rank = max(depth, *(x.ndim for x, _ in parts))
        return op.Concat([op.Unsqueeze(x, range(rank - x.ndim)) for x, _ in parts], -depth), depth

    return assemble(arrays)[0]


def _parts(vm: Interpreter, array: Array, axis: int, bounds: Sequence[Any]) -> PyValue:
    """The views between neighbouring `bounds`."""
    whole = (slice(None),) * axis
    return vm.new_list([vm.getitem(array, (*whole, slice(*pair))) for pair in zip(bounds, bounds[1:])])


def _run_time_parts(vm: Interpreter, array: Array, axis: int, bounds: Tensor) -> PyValue:
    data = vm.data(array)

    def add(index: Tensor, done: Value) -> Any:
        return None, [op.SequenceInsert(done, at(data, axis, slice(bounds[index], bounds[index + 1])))], []

    empty = op.SequenceEmpty(data.dtype, [None if each == axis else size for each, size in enumerate(data.dims)])
    count = bounds.size_of(0) - 1
    rows = lists.of_arrays(vm, op.loop(count, None, [empty], add)[0][0], length=op.known(count))
    assert rows.pool is not None
    arrays.may_be(vm, rows.pool, array.storage)
    if axis:
        orders.note(vm, array.storage, None, rank=1)  # the parts have gaps
    return vm.new_list(rows)


@library.define(np.array_split)
def array_split(vm: Interpreter, ary: PyValue, indices_or_sections: PyValue, axis: int = 0) -> PyValue:
    array = memory.as_ndarray(vm, ary)
    axis = op.normalize_axis(axis, vm.data(array).ndim)
    length, cuts = vm.data(array).size_of(axis), indices(conversions.to_tensor(vm, _whole(indices_or_sections)))
    if cuts.ndim:
        if isinstance(count := cuts.size_of(0), int) and count <= _MANY_PARTS:
            is_array = isinstance(indices_or_sections, (Array, Range))
            items = [cuts[i] for i in range(count)] if is_array else vm.known_items(indices_or_sections, "the cuts")
            return _parts(vm, array, axis, [None, *items, None])
        return _run_time_parts(vm, array, axis, op.Concat([np.array([0]), cuts, np.array([op.INT64_MAX])]))
    sections = op.known(Tensor(cuts.value, weak=True))
    vm.check(sections > 0, ValueError, "number sections must be larger than 0.")
    size, extra = length // sections, length % sections
    if isinstance(sections, int) and sections <= _MANY_PARTS:
        return _parts(vm, array, axis, [op.known(i * size + op.minimum(i, extra)) for i in range(sections + 1)])
    numbers = op.arange(sections + 1)
    return _run_time_parts(vm, array, axis, numbers * size + op.minimum(numbers, extra))


def _whole(sections: Any) -> Any:
    """NumPy takes a float for a number of sections."""
    return op.Cast(sections, np.int64) if is_number(sections) else sections


@library.define(np.split)
def split(vm: Interpreter, ary: PyValue, indices_or_sections: PyValue, axis: int = 0) -> PyValue:
    cuts = conversions.to_tensor(vm, _whole(indices_or_sections))
    if cuts.ndim:
        return array_split(vm, ary, indices_or_sections, axis)
    array, sections = memory.as_ndarray(vm, ary), op.known(Tensor(indices(cuts).value, weak=True))
    axis = op.normalize_axis(axis, vm.data(array).ndim)
    length = op.tensor(vm.data(array).size_of(axis))
    vm.check(sections > 0, ValueError, "number sections must be larger than 0.")
    vm.check(op.equal(length % sections, 0), ValueError, "array split does not result in an equal division")
    if isinstance(sections, int) and sections <= _MANY_PARTS:
        return _parts(vm, array, axis, [op.known(length // sections * i) for i in range(sections + 1)])
    return array_split(vm, array, sections, axis)


def _split_along(target: Any, axis: int, least_rank: int) -> Callable[..., Any]:
    @library.define(target)
    def split_along(vm: Interpreter, ary: PyValue, indices_or_sections: PyValue) -> PyValue:
        rank = conversions.to_tensor(vm, ary).ndim
        if rank < least_rank:
            raise Raised(ValueError(f"{target.__name__} only works on arrays of {least_rank} or more dimensions"))
        return split(vm, ary, indices_or_sections, min(axis, rank - 1))

    return split_along


def _unstack(vm: Interpreter, x: PyValue, /, *, axis: int = 0) -> PyValue:
    return vm.items(moveaxis(vm, x, axis, 0))


_split_along(np.vsplit, 0, 2)
_split_along(np.hsplit, 1, 1)
_split_along(np.dsplit, 2, 3)
if hasattr(np, "unstack"):
    library.define(np.unstack)(_unstack)
