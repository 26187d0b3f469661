"""Operators that pick or replace elements, and NumPy's basic indexing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx.errors import Raised
from py2onnx.ir import Failure, Size, dims
from py2onnx.ops.checks import check
from py2onnx.ops.core import BOOL, INT64, INT64_MAX, INT64_MIN, Operand, Tensor, tensor
from py2onnx.ops.elementwise import Cast, Equal, Greater, Not, Where
from py2onnx.ops.emission import (
    as_size,
    differ,
    integer,
    ints,
    is_nonnegative,
    larger,
    make,
    make_many,
    normalize_axes,
    normalize_axis,
    sizes_of,
    smaller,
    strong,
)
from py2onnx.ops.shapes import ShapeLike, Unsqueeze, shape_operand
from py2onnx.ops.traits import Trait, declare

_SCATTER_UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_FAR = 2**62  # a slice's bound beyond this is past either end of any axis


def _indices(x: Operand) -> Tensor:
    x = tensor(x)
    return strong(x) if x.dtype == np.int32 else integer(x)


def index_range(indices: Tensor) -> Sequence[Size] | None:
    """Sizes that bound every element of `indices`, if any are known."""
    const = indices.value.const
    if const is not None:
        return [int(const.min()), int(const.max())] if const.size else []
    return indices.value.sizes


@declare(Trait.INDEXES | Trait.COPIES | Trait.PICKS | Trait.FINITE_SLOPE)
def Gather(x: Operand, indices: Operand, axis: int = 0, failure: Failure | None = None) -> Tensor:
    """`np.take`. `failure` is what an index out of range means; it is dropped where none can be."""
    x, indices = strong(x), _indices(indices)
    axis = normalize_axis(axis, x.ndim)
    size, extremes = x.dims[axis], index_range(indices)
    if failure is not None and extremes is not None:
        if all(is_nonnegative(size - 1 - index) and is_nonnegative(size + index) for index in extremes):
            failure = None
        for index in extremes if failure else ():
            if is_nonnegative(index - size) or is_nonnegative(-index - size - 1):
                raise Raised(IndexError(f"index {index} is out of bounds for axis {axis} with size {size}"))
    sizes, elements, const = None, sizes_of(x), indices.const
    if elements and const is not None and ((-len(elements) <= const) & (const < len(elements))).all():
        sizes = [elements[index] for index in const.ravel()]
    shape = x.dims[:axis] + indices.dims + x.dims[axis + 1 :]

    def fold(array: np.ndarray, at: np.ndarray) -> Any:
        return np.take(array, at, axis)

    return make("Gather", [x, indices], x.dtype, shape, {"axis": axis}, fold=fold, sizes=sizes, failure=failure)


def _along_axis(indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], indices, *grid[axis + 1 :])


@declare(Trait.INDEXES | Trait.COPIES)
def GatherElements(x: Operand, indices: Operand, axis: int = 0, failure: Failure | None = None) -> Tensor:
    x, indices = strong(x), _indices(indices)
    axis = normalize_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise Raised(ValueError("`indices` and `arr` must have the same number of dimensions"))

    def fold(array: np.ndarray, at: np.ndarray) -> Any:
        return array[_along_axis(at, axis)]

    return make("GatherElements", [x, indices], x.dtype, indices.dims, {"axis": axis}, fold=fold, failure=failure)


@declare(Trait.INDEXES | Trait.COPIES | Trait.PICKS)
def GatherND(x: Operand, indices: Operand, batch_dims: int = 0, failure: Failure | None = None) -> Tensor:
    x, indices = strong(x), integer(indices)
    shape = indices.dims[:-1] + x.dims[batch_dims + int(indices.size_of(-1)) :]
    fold = None if batch_dims else lambda array, at: array[tuple(np.moveaxis(at, -1, 0))]
    return make("GatherND", [x, indices], x.dtype, shape, {"batch_dims": batch_dims}, fold=fold, failure=failure)


def _scatter(array: np.ndarray, index: Any, updates: np.ndarray, reduction: str) -> np.ndarray:
    result = array.copy()
    if reduction == "none":
        result[index] = updates
    else:
        _SCATTER_UFUNCS[reduction].at(result, index, updates)
    return result


@declare(Trait.INDEXES | Trait.PICKS | Trait.JOINS)
def ScatterND(
    x: Operand,
    indices: Operand,
    updates: Operand,
    reduction: str = "none",
    failure: Failure | None = None,
    distinct: int = 0,
) -> Tensor:
    """`updates` is not broadcast. `reduction` is none, add, mul, max or min. See `ScatterElements` for `distinct`."""
    x = strong(x)
    inputs = [x, integer(indices), tensor(updates, x.dtype)]

    def fold(array: np.ndarray, at: np.ndarray, new: np.ndarray) -> np.ndarray:
        return _scatter(array, tuple(np.moveaxis(at, -1, 0)), new, reduction)

    attributes = {"reduction": reduction, **({"distinct": 1} if distinct else {})}
    return make("ScatterND", inputs, x.dtype, x.dims, attributes, fold=fold, failure=failure)


@declare(Trait.INDEXES | Trait.PICKS | Trait.JOINS)
def ScatterElements(
    x: Operand,
    indices: Operand,
    updates: Operand,
    axis: int = 0,
    reduction: str = "none",
    failure: Failure | None = None,
    distinct: int = 0,
) -> Tensor:
    """Of several updates of one place the last wins. `distinct` promises that there are none, which saves work."""
    x = strong(x)
    axis = normalize_axis(axis, x.ndim)
    inputs, attributes = [x, _indices(indices), tensor(updates, x.dtype)], {"axis": axis, "reduction": reduction}
    attributes |= {"distinct": 1} if distinct else {}

    def fold(array: np.ndarray, at: np.ndarray, new: np.ndarray) -> np.ndarray:
        return _scatter(array, _along_axis(at, axis), new, reduction)

    return make("ScatterElements", inputs, x.dtype, x.dims, attributes, fold=fold, failure=failure)


@declare(Trait.SIZE_SENSITIVE | Trait.COPIES | Trait.PICKS)
def Compress(x: Operand, condition: Operand, axis: int | None = None) -> Tensor:
    x, condition = strong(x), Cast(condition, BOOL)
    count = dims.fresh() if condition.const is None else int(condition.const.sum())
    if axis is None:
        return make("Compress", [x, condition], x.dtype, [count], fold=lambda a, c: np.compress(c, a))
    axis = normalize_axis(axis, x.ndim)
    shape = (*x.dims[:axis], count, *x.dims[axis + 1 :])
    return make("Compress", [x, condition], x.dtype, shape, {"axis": axis}, fold=lambda a, c: np.compress(c, a, axis))


@declare(Trait.COUNTS)
def NonZero(x: Operand) -> Tensor:
    """The indices of the non-zero elements, in the shape `(x.ndim, count)`."""
    x = strong(x)
    if not x.ndim:
        raise Raised(ValueError("Calling nonzero on 0d arrays is not allowed."))
    return make("NonZero", [x], INT64, [x.ndim, dims.fresh()], fold=lambda array: np.stack(np.nonzero(array)))


@declare(Trait.COPIES | Trait.PICKS)
def Split(x: Operand, split: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Parts with the sizes that `split` lists, or that many equal parts if it is an int."""
    x = strong(x)
    axis = normalize_axis(axis, x.ndim)
    if isinstance(split, int):
        split = [x.size_of(axis) // split] * split
    operand, sizes = shape_operand(split)
    if differ(sum(sizes), x.dims[axis]):
        raise Raised(ValueError("array split does not result in an equal division"))
    if len(sizes) == 1:
        return [x]
    types = [(x.dtype, (*x.dims[:axis], size, *x.dims[axis + 1 :])) for size in sizes]
    return make_many("Split", [x, operand], types, {"axis": axis}, lambda a, s: np.split(a, s.cumsum()[:-1], axis))


@declare(Trait.COPIES | Trait.PICKS)
def Slice(x: Operand, starts: ShapeLike, ends: ShapeLike, axes: Any = None, steps: ShapeLike | None = None) -> Tensor:
    """Python's slices. An open bound is `INT64_MAX` or `INT64_MIN`, whichever lies past that end."""
    x = strong(x)
    (begin, firsts), (end, lasts) = shape_operand(starts), shape_operand(ends)
    axes = normalize_axes(range(len(firsts)) if axes is None else axes, x.ndim)
    stride, strides = shape_operand([1] * len(axes) if steps is None else steps)
    if 0 in strides:
        raise Raised(ValueError("slice step cannot be zero"))
    shape = list(x.dims)
    for axis, first, last, step in zip(axes, firsts, lasts, strides, strict=True):
        shape[axis] = _slice_length(shape[axis], first, last, step)
    unit_steps = all(step == 1 for step in strides)
    if unit_steps and tuple(shape) == x.dims:
        return x
    sizes = sizes_of(x)
    if sizes is not None:
        bounds: tuple[Any, ...] = (firsts[0], lasts[0], strides[0])
        sizes = sizes[slice(*bounds)] if all(isinstance(bound, int) for bound in bounds) else None

    def fold(array: np.ndarray, *operands: Any) -> Any:
        index = [slice(None)] * array.ndim
        for axis, *bounds in zip(axes, firsts, lasts, strides, strict=True):
            index[axis] = slice(*bounds)
        return array[tuple(index)]

    inputs = [x, begin, end, ints(axes), None if unit_steps else stride]
    return make("Slice", inputs, x.dtype, shape, fold=fold, sizes=sizes)


def _slice_length(size: Size, start: Size, end: Size, step: Size) -> Size:
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        return len(range(*slice(start, end, step).indices(size)))
    if is_nonnegative(-step - 1):  # the same elements, counted from the other end
        start, end, step = -1 - start, -1 - end, -step
    first, last = _position(start, size), _position(end, size)
    if first is None or last is None or not is_nonnegative(step - 1):
        return dims.fresh()
    if last == size and not is_nonnegative(start):
        span = smaller(size - first, size)
    else:  # each bound needs clamping on one side only, so that x[1:] and x[:-1] get equal sizes
        first = first if is_nonnegative(start) else larger(first, 0)
        last = smaller(last, size) if is_nonnegative(end) else last
        span = last if first == 0 and is_nonnegative(end) else last - first
    return dims.floordiv((span if span == size else larger(span, 0)) + step - 1, step)


def _position(bound: Size, size: Size) -> Size | None:
    """A slice's bound counted from the front, if its sign is known."""
    if isinstance(bound, int) and abs(bound) > _FAR:
        return size if bound > 0 else 0
    return bound if is_nonnegative(bound) else bound + size if is_nonnegative(-bound - 1) else None


def basic_index(x: Tensor, index: Any) -> Tensor:
    """`x[index]` for integers, slices, None and `...`."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise Raised(IndexError("an index can only have a single ellipsis ('...')"))
    if used > x.ndim:
        raise Raised(IndexError(f"too many indices for array: array is {x.ndim}-dimensional, but {used} were indexed"))
    if ellipses:
        items[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (x.ndim - used)
    x, axis = strong(x), 0
    slices: list[tuple[Any, ...]] = []
    new_axes: list[int] = []
    for item in items:  # integers first: they leave less to slice
        if item is None:
            new_axes.append(axis + len(new_axes))
        elif not isinstance(item, slice):
            x = Gather(x, _scalar_index(item), axis, Failure(IndexError, "index is out of bounds"))
        else:
            if any(bound is not None for bound in (item.start, item.stop, item.step)):
                slices.append((*slice_bounds(item), axis))
            axis += 1
    if slices:
        starts, ends, steps, axes = zip(*slices, strict=True)
        x = Slice(x, starts, ends, axes, steps)
    return Unsqueeze(x, new_axes)


def _scalar_index(item: Any) -> Tensor:
    index = tensor(item) if isinstance(item, (Tensor, int, np.integer, np.ndarray)) else None
    if index is None or index.dtype.kind == "f":
        raise Raised(
            IndexError("only integers, slices, ellipsis, None and integer or boolean arrays are valid indices")
        )
    assert not index.ndim and index.dtype != BOOL, "an array or a mask is not a basic index"
    if index.dtype == INT64:
        as_size(index)
    return index


def slice_bounds(item: slice) -> tuple[Operand, Operand, Operand]:
    """The start, end and step that `Slice` takes for `item`."""

    def bound(value: Any) -> Tensor:
        return integer(min(max(value, INT64_MIN), INT64_MAX) if isinstance(value, int) else value)

    step = bound(1 if item.step is None else item.step)
    check(Not(Equal(step, 0)), ValueError, "slice step cannot be zero")
    forward = Greater(step, 0)
    start = Where(forward, 0, INT64_MAX) if item.start is None else bound(item.start)
    end = Where(forward, INT64_MAX, INT64_MIN) if item.stop is None else bound(item.stop)
    return start, end, step
