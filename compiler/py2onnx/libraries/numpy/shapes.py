"""The same elements in another shape or order. Most results are views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import dims
from py2onnx.kernels.axes import fit, flat
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Sizes
from py2onnx.libraries.numpy import memory
from py2onnx.libraries.numpy.casting import DTypeSpec, to_dtype
from py2onnx.libraries.numpy.complex_numbers import interleaved
from py2onnx.libraries.numpy.library import as_result, library
from py2onnx.libraries.numpy.reductions import Axes
from py2onnx.ops import Tensor
from py2onnx.ops.core import real_dtype
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Interpreter, Order, PyValue, is_number, orders


def _rank(vm: Interpreter, a: PyValue) -> int:
    return conversions.to_tensor(vm, a).ndim


def _keeping_scalars(vm: Interpreter, source: PyValue, result: Array) -> PyValue:
    """A NumPy scalar stays one under the methods that leave its rank alone."""
    is_scalar = is_number(source) and not op.is_weak(source) and not vm.data(result).ndim
    return source if is_scalar else result


def _by_letter(vm: Interpreter, array: Array, order: str | None, action: Callable[[Sequence[int]], Any]) -> PyValue:
    """`action(axes)`, where `order` takes the elements of `array` as C order takes those of `array.transpose(axes)`."""
    order, rank = memory.letter(order), vm.data(array).ndim
    if order in "KA" and rank > 1:
        parser.decides_value(vm, array)
    rows, columns = orders.row_major(rank), orders.column_major(rank)
    if order in "CF" or orders.keeps_rows(vm, array):
        return action(memory.named(order, rank).axes)
    actual = orders.of(vm, array)
    if order == "K" and actual is not None:
        return action(actual.axes)
    by_rows, by_columns = (orders.contiguity(vm, array, wanted) for wanted in (rows, columns))
    if by_rows is None or by_columns is None:
        raise memory.uncertain(f"`order={order!r}`")
    return vm.branch(
        vm.truth(op.And(by_columns, op.Not(by_rows))), lambda: action(columns.axes), lambda: action(rows.axes)
    )


def _turned(vm: Interpreter, array: Array, axes: Sequence[int]) -> Array:
    return array if list(axes) == sorted(axes) else memory.transposed(vm, array, axes)


def _flattened(vm: Interpreter, array: Array, read: Callable[[Tensor], Tensor]) -> PyValue:
    """A view where `array` is contiguous, and otherwise a copy."""
    data = vm.data(array)
    is_view = orders.contiguity(vm, array, orders.row_major(data.ndim))
    if isinstance(is_view, bool) or (is_view is not None and parser.EXACT_ALIASES in vm.remedies):
        return vm.branch(is_view, lambda: memory.reshaped(vm, array, read), lambda: memory.fresh(vm, read(data)))
    return memory.view_or_copy(vm, array, read(data))


@library.define(np.reshape, on_known="compile")
def reshape(
    vm: Interpreter, a: PyValue, /, shape: Sizes, order: str | None = "C", *, copy: bool | None = None
) -> PyValue:
    array, order = memory.as_ndarray(vm, a), memory.letter(order)
    if order == "K":
        raise Raised(ValueError("order 'K' is not permitted for reshaping"))

    def in_order(axes: Sequence[int]) -> Any:
        if order != "F" and list(axes) == sorted(axes):
            return _reshaped(vm, array, shape, copy)
        result = _reshaped(vm, _turned(vm, array, axes), shape[::-1], copy)
        return vm.split(result, lambda each: _turned(vm, each, range(len(shape))[::-1]))

    result = _by_letter(vm, array, order, in_order)
    if not copy and vm.data(array).ndim > 1:
        parser.decides_sharing(vm, array, result)
    return _keeping_scalars(vm, a, result)


def _reshaped(vm: Interpreter, array: Array, shape: Sizes, copy: bool | None) -> PyValue:
    def read(x: Tensor) -> Tensor:
        return op.Reshape(x, shape)

    data, order = read(vm.data(array)), orders.of(vm, array)
    if copy:
        return memory.fresh(vm, data)
    if vm.data(array).ndim < 2 or orders.reshaped(vm, array, data.dims) is not None:
        return memory.reshaped(vm, array, read)
    if copy is False:
        raise memory.uncertain("`copy=False`")
    if data.ndim == 1 and order is not None and order.dense:
        return _flattened(vm, array, read)
    result = memory.view_or_copy(vm, array, data)
    if order is not None and orders.keeps_rows(vm, array):
        orders.record(vm, result.storage, Order(tuple(range(data.ndim)), dense=False))
    return result


@library.define(np.ndarray.reshape, on_known="compile")
def _reshape_method(
    vm: Interpreter, self: PyValue, /, *shape: PyValue, order: str = "C", copy: bool | None = None
) -> PyValue:
    return reshape(vm, self, conversions.to_sizes(vm, shape[0] if len(shape) == 1 else shape), order, copy=copy)


@library.define(np.ravel, np.ndarray.ravel, on_known="compile")
def ravel(vm: Interpreter, a: PyValue, order: str | None = "C") -> PyValue:
    array = memory.as_ndarray(vm, a)
    result = _by_letter(vm, array, order, lambda axes: _flattened(vm, _turned(vm, array, axes), flat))
    parser.decides_sharing(vm, array, result)
    if isinstance(result, Array) and not result.views:
        orders.record(vm, result.storage, orders.row_major(1))  # unlike `reshape`, it closes any gaps
    return result


@library.define(np.ndarray.flatten, on_known="compile")
def _flatten(vm: Interpreter, self: PyValue, /, order: str = "C") -> PyValue:
    array = memory.as_ndarray(vm, self)
    return _by_letter(vm, array, order, lambda axes: memory.fresh(vm, flat(op.Transpose(vm.data(array), axes))))


@library.define(np.ndarray.view)
def _view(vm: Interpreter, self: PyValue, /, dtype: DTypeSpec = None) -> PyValue:
    old = conversions.to_tensor(vm, self).dtype
    new = old if dtype is np.ndarray else to_dtype(dtype, old)
    if new == old:
        return _keeping_scalars(vm, self, memory.reshaped(vm, self, op.Identity))
    if real_dtype(old) == real_dtype(new) and isinstance(self, Array):
        return interleaved(vm, self)
    if old.kind in "fc" or new.kind not in "iu" or old.itemsize != new.itemsize:
        raise Refusal(f"viewing the bytes of {old} as {new} is not supported", "convert the values with `astype`")
    data = op.Cast(conversions.to_tensor(vm, self), new)
    return memory.view_or_copy(vm, self, data) if isinstance(self, Array) else as_result(vm, data)


@library.define(np.transpose)
def transpose(vm: Interpreter, a: PyValue, axes: Sequence[int] | None = None) -> PyValue:
    rank = _rank(vm, a)
    order = list(range(rank))[::-1] if axes is None else op.normalize_axes(axes, rank)
    return _keeping_scalars(vm, a, memory.transposed(vm, memory.as_ndarray(vm, a), order))


@library.define(np.ndarray.transpose, vars(np.ndarray)["T"])
def _transpose_method(vm: Interpreter, self: PyValue, /, *axes: Axes) -> PyValue:
    order: Any = axes[0] if len(axes) == 1 else axes or None
    return transpose(vm, self, order)


@library.define(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(vm: Interpreter, a: PyValue, axis1: int, axis2: int) -> PyValue:
    order = list(range(_rank(vm, a)))
    first, second = op.normalize_axis(axis1, len(order)), op.normalize_axis(axis2, len(order))
    order[first], order[second] = second, first
    return transpose(vm, a, order)


@library.define(np.matrix_transpose, np.linalg.matrix_transpose, vars(np.ndarray)["mT"])
def _matrix_transpose(vm: Interpreter, x: PyValue, /) -> PyValue:
    return swapaxes(vm, x, -1, -2)


@library.define(np.moveaxis)
def moveaxis(vm: Interpreter, a: PyValue, source: Axes, destination: Axes) -> PyValue:
    rank = _rank(vm, a)
    sources, places = op.normalize_axes(source, rank), op.normalize_axes(destination, rank)
    if len(sources) != len(places):
        raise Raised(ValueError("`source` and `destination` arguments must have the same number of elements"))
    arriving, staying = dict(zip(places, sources)), (axis for axis in range(rank) if axis not in sources)
    return transpose(vm, a, [arriving[place] if place in arriving else next(staying) for place in range(rank)])


@library.define(np.rollaxis)
def _rollaxis(vm: Interpreter, a: PyValue, axis: int, start: int = 0) -> PyValue:
    rank = _rank(vm, a)
    axis, start = op.normalize_axis(axis, rank), rank if start == rank else op.normalize_axis(start, rank)
    return moveaxis(vm, a, axis, start - (axis < start))


@library.define(np.expand_dims)
def expand_dims(vm: Interpreter, a: PyValue, axis: Axes) -> PyValue:
    return memory.reshaped(vm, a, lambda x: op.Unsqueeze(x, axis))


def _is_unit(vm: Interpreter, x: Tensor, axis: int) -> bool | Tensor:
    """Whether an axis has size 1. Where the inputs' sizes decide, the graph is tied to the example's answer."""
    size, example, why = x.size_of(axis), dims.example(x.dims[axis]), "which axes `squeeze` removes"
    if example is None:
        return op.equal(size, 1)
    return bool(vm.constant(size, why) == 1 if example == 1 else vm.constant(op.equal(size, 1), why))


@library.define(np.squeeze, np.ndarray.squeeze)
def squeeze(vm: Interpreter, a: PyValue, axis: Axes = None) -> PyValue:
    if axis is not None:
        return _keeping_scalars(vm, a, memory.reshaped(vm, a, lambda x: op.Squeeze(x, axis)))
    data = conversions.to_tensor(vm, a)
    units = [_is_unit(vm, data, each) for each in range(data.ndim)]

    def decide(each: int, axes: tuple[int, ...]) -> Any:
        if each == data.ndim:
            return squeeze(vm, a, axes)
        return vm.branch(units[each], lambda: decide(each + 1, (*axes, each)), lambda: decide(each + 1, axes))

    return decide(0, ())


# For `atleast_1d`, `atleast_2d` and `atleast_3d`: the axes to add to an array of each rank.
NEW_AXES: dict[int, dict[int, list[int]]] = {1: {0: [0]}, 2: {0: [0, 1], 1: [0]}, 3: {0: [0, 1, 2], 1: [0, 2], 2: [2]}}


def _atleast(rank: int) -> Callable[..., Any]:
    @library.define(getattr(np, f"atleast_{rank}d"))
    def atleast(vm: Interpreter, *arys: PyValue) -> PyValue:
        def raised(a: PyValue) -> Any:
            axes = NEW_AXES[rank].get(_rank(vm, a))
            return expand_dims(vm, a, tuple(axes)) if axes else memory.as_ndarray(vm, a)

        return raised(arys[0]) if len(arys) == 1 else tuple(map(raised, arys))

    return atleast


for _each in NEW_AXES:
    _atleast(_each)


@library.define(np.flip)
def flip(vm: Interpreter, m: PyValue, axis: Axes = None) -> PyValue:
    rank = _rank(vm, m)
    axes = range(rank) if axis is None else op.normalize_axes(axis, rank)
    index = tuple(slice(None, None, -1 if each in axes else None) for each in range(rank))
    return vm.getitem(memory.as_ndarray(vm, m), index)


@library.define(np.flipud)
def _flipud(vm: Interpreter, m: PyValue) -> PyValue:
    return flip(vm, m, 0)


@library.define(np.fliplr)
def _fliplr(vm: Interpreter, m: PyValue) -> PyValue:
    return flip(vm, m, 1)


@library.define(np.rot90)
def _rot90(vm: Interpreter, m: PyValue, k: int = 1, axes: tuple[int, int] = (0, 1)) -> PyValue:
    first, second = op.normalize_axes(axes, _rank(vm, m))
    if k % 2:
        return swapaxes(vm, flip(vm, m, second if k % 4 == 1 else first), first, second)
    return flip(vm, m, (first, second) if k % 4 else ())


@library.define(np.broadcast_to)
def broadcast_to(vm: Interpreter, array: PyValue, shape: Sizes, subok: bool = False) -> PyValue:
    if _rank(vm, array) > len(shape):
        raise Raised(ValueError("input operand has more dimensions than allowed by the axis remapping"))
    return memory.view(vm, array, lambda x: fit(x, shape), readonly=True)


@library.define(np.broadcast_shapes)
def broadcast_shapes(*args: Sizes) -> PyValue:
    rank = max(map(len, args), default=0)
    result: list[int | Tensor] = [1] * rank
    for shape in args:
        for axis, size in enumerate(shape, rank - len(shape)):
            known, unit = op.tensor(result[axis]), op.equal(size, 1)
            fits = unit | op.equal(known, 1) | op.equal(known, size)
            op.check(fits, ValueError, "shape mismatch: objects cannot be broadcast to a single shape")
            same = op.as_size(known) == op.as_size(size)
            result[axis] = size if same or op.as_size(known) == 1 else op.known(op.where(unit, known, size))
    return tuple(result)


def broadcast_together(xs: Sequence[Tensor]) -> list[Tensor]:
    widest = xs[0]
    for x in xs[1:]:
        widest = op.Expand(widest, x.shape)
    return [op.Expand(x, widest.shape) for x in xs]


@library.define(np.broadcast_arrays)
def _broadcast_arrays(vm: Interpreter, *args: PyValue, subok: bool = False) -> PyValue:
    shape = broadcast_together([conversions.to_tensor(vm, a) for a in args])[0].shape
    return tuple(memory.overlapping(vm, a, lambda x: op.Expand(x, shape)) for a in args)


@library.define(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(
    vm: Interpreter, x: PyValue, window_shape: Sizes, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> PyValue:
    rank = _rank(vm, x)
    axes = range(rank) if axis is None else [op.normalize_axis(each, rank) for each in np.atleast_1d(axis)]
    if len(axes) != len(window_shape):
        raise Raised(ValueError("Must provide matching length window_shape and axis"))

    def windows(data: Tensor) -> Tensor:
        for place, width in zip(axes, window_shape):
            count = op.tensor(data.size_of(place) - width + 1)
            op.check((count > 0) & (op.tensor(width) >= 0), ValueError, "window shape does not fit the input array")
            data = op.Gather(data, op.Unsqueeze(op.arange(count), [1]) + op.arange(width), place)
            data = op.Transpose(data, [*range(place + 1), *range(place + 2, data.ndim), place + 1])
        return data

    return memory.overlapping(vm, x, windows, writeable)
