"""All of NumPy's indexing, on tensors: reading `x[index]`, and the new `x` after `x[index] = value`.

An index is taken in two steps: its integers, slices and new axes first, and then its arrays, on what that leaves.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.kernels.axes import at, fit, fit_like
from py2onnx.ops import Tensor

OUT_OF_BOUNDS = Failure(IndexError, "index is out of bounds")
_ALL = slice(None)


@dataclass(frozen=True)
class Subscript:
    basic: tuple[Any, ...]  # integers, slices and None, for every axis
    arrays: tuple[tuple[int, Tensor], ...]  # integer arrays and masks, each with its first axis after `basic`
    together: bool  # whether the arrays' result stays in their place, rather than going to the front

    @property
    def place(self) -> int:
        return self.arrays[0][0] if self.together else 0


def is_whole(item: Any) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def is_integer(item: Any) -> bool:
    return isinstance(item, int) or (isinstance(item, Tensor) and not item.ndim and item.dtype != bool)


def _axes_used(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype == bool:
        return item.ndim
    return int(item is not None and item is not Ellipsis)


def parse(items: Sequence[Any], rank: int) -> Subscript:
    """`items` are ints, Tensors, slices, None and `...`."""
    used, ellipses = sum(map(_axes_used, items)), sum(item is Ellipsis for item in items)
    if ellipses > 1:
        raise Raised(IndexError("an index can only have a single ellipsis ('...')"))
    if used > rank:
        raise Raised(IndexError(f"too many indices for array: array is {rank}-dimensional, but {used} were indexed"))
    basic: list[Any] = []
    arrays: list[tuple[int, Tensor]] = []
    for item in items if ellipses else [*items, ...]:
        if item is Ellipsis:
            basic += [_ALL] * (rank - used)
        elif isinstance(item, Tensor) and not is_integer(item):
            axis = sum(not is_integer(earlier) for earlier in basic)
            basic += [_ALL] * _axes_used(item) or [None]
            arrays.append((axis, item if item.ndim else op.Unsqueeze(item, [0])))
        else:
            basic.append(item)
    advanced = [position for position, item in enumerate(items) if isinstance(item, (int, Tensor))]
    together = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1
    return Subscript(tuple(basic), tuple(arrays), together)


def read(x: Tensor, subscript: Subscript) -> Tensor:
    x = x[subscript.basic]
    if not subscript.arrays:
        return x
    (axis, first), *others = subscript.arrays
    if not others and first.dtype != bool:
        picked, start, count = op.Gather(x, first, axis, OUT_OF_BOUNDS), axis, first.ndim
    elif not others:
        _check_mask(x, axis, first)
        picked, start, count = _compress(x, axis, first), axis, 1
    else:
        axes, points = _points(x, subscript)
        picked, start, count = op.GatherND(_to_front(x, axes), points, 0, OUT_OF_BOUNDS), 0, points.ndim - 1
    return _move_block(picked, start, count, subscript.place)


def write(x: Tensor, subscript: Subscript, value: Tensor, reduction: str = "none") -> Tensor:
    """`value` has the dtype of `x`, and is broadcast. `reduction` is ScatterND's, for an index with arrays."""
    if not subscript.arrays:
        return write_basic(x, subscript.basic, value)
    part = x[subscript.basic]
    (axis, first), *others = subscript.arrays
    if not others and first.dtype == bool and reduction == "none" and _is_same_for_all(value, part, subscript):
        _check_mask(part, axis, first)
        after = part.ndim - axis - first.ndim
        mask = op.Unsqueeze(first, range(first.ndim, first.ndim + after))
        value = op.Reshape(value, []) if value.ndim > after else value
        return write_basic(x, subscript.basic, fit_like(op.Where(mask, value, part), part))
    axes, points = _points(part, subscript)
    front = _to_front(part, axes)
    block, rest, place = points.shape[:-1], front.shape[len(axes) :], subscript.place
    updates = _move_block(fit(value, (*rest[:place], *block, *rest[place:])), place, len(block), 0)
    changed = op.ScatterND(front, points, updates, reduction, OUT_OF_BOUNDS)
    return write_basic(x, subscript.basic, _from_front(changed, axes))


def write_basic(x: Tensor, items: Sequence[Any], value: Tensor) -> Tensor:
    """`x` after `x[items] = value`, where `items` are those of `Subscript.basic`."""
    if any(item is None for item in items):
        kept = [item for item in items if not is_integer(item)]
        value = op.Squeeze(fit_like(value, x[tuple(items)]), [axis for axis, item in enumerate(kept) if item is None])
        items = [item for item in items if item is not None]
    axes = [axis for axis, item in enumerate(items) if is_integer(item)]
    slices = [item for item in items if not is_integer(item)]
    if not axes:
        return _write_slices(x, slices, value)
    for axis in axes:
        if isinstance(items[axis], int) and isinstance(size := x.dims[axis], int) and not -size <= items[axis] < size:
            raise Raised(IndexError(f"index {items[axis]} is out of bounds for axis {axis} with size {size}"))
    front = _to_front(x, axes)
    if all(map(is_whole, slices)):
        part = value if value.dims == front.dims[len(axes) :] else fit(value, _sizes_except(x, axes))
    else:
        part = _write_slices(x[tuple(item if is_integer(item) else _ALL for item in items)], slices, value)
    point = op.shape_tensor([items[axis] for axis in axes])
    return _from_front(op.ScatterND(front, point, part, failure=OUT_OF_BOUNDS), axes)


def _write_slices(x: Tensor, slices: Sequence[slice], value: Tensor) -> Tensor:
    axis = next((axis for axis, item in enumerate(slices) if not is_whole(item)), None)
    if axis is None:
        return fit_like(value, x)
    item, before = slices[axis], [_ALL] * axis
    part = _write_slices(x[(*before, item)], [*before, _ALL, *slices[axis + 1 :]], value)
    # A scatter would move single elements one by one, and copy the rows between two thin margins twice.
    if item.step is None and (axis or x.ndim == 1 or _leaves_only_margins(item)):
        return _splice(x, axis, item, part)
    positions = op.Unsqueeze(op.arange(x.size_of(axis))[item], [1])
    return _from_front(op.ScatterND(_to_front(x, [axis]), positions, _to_front(part, [axis])), [axis])


def _leaves_only_margins(item: slice) -> bool:
    start, stop = 0 if item.start is None else item.start, -1 if item.stop is None else item.stop
    return isinstance(start, int) and isinstance(stop, int) and stop < 0 <= start


def _splice(x: Tensor, axis: int, item: slice, part: Tensor) -> Tensor:
    """`x` with `part` in the place of a slice without a step."""
    pieces = [part] if item.start is None else [at(x, axis, slice(item.start)), part]
    if item.stop is not None:  # it may lie before the start
        resume = item.stop if item.start is None else pieces[0].size_of(axis) + part.size_of(axis)
        pieces.append(at(x, axis, slice(resume, None)))
    return op.Reshape(op.Concat(pieces, axis), x.shape)


def _sizes_except(x: Tensor, axes: Sequence[int]) -> list[int | Tensor]:
    return [x.size_of(axis) for axis in range(x.ndim) if axis not in axes]


def _is_same_for_all(value: Tensor, x: Tensor, subscript: Subscript) -> bool:
    """Whether every element that the one mask selects gets the same `value`."""
    axis, mask = subscript.arrays[0]
    if all(size == 1 for size in value.dims) and value.ndim <= 1:
        return True
    return subscript.place == axis and value.ndim <= x.ndim - axis - mask.ndim


def _check_mask(x: Tensor, axis: int, mask: Tensor) -> None:
    for offset, size in enumerate(mask.dims):
        if size != x.dims[axis + offset]:
            same = op.equal(mask.size_of(offset), x.size_of(axis + offset))
            op.check(same, IndexError, f"boolean index did not match indexed array along axis {axis + offset}")


def _compress(x: Tensor, axis: int, mask: Tensor) -> Tensor:
    if mask.ndim == 1:
        return op.Compress(x, mask, axis)
    if mask.ndim == x.ndim:
        return op.Compress(x, op.Reshape(mask, [-1]))
    shape, end = x.shape, axis + mask.ndim
    merged = op.Reshape(x, [*shape[:axis], math.prod(shape[axis:end]), *shape[end:]])
    return op.Compress(merged, op.Reshape(mask, [-1]), axis)


def _points(x: Tensor, subscript: Subscript) -> tuple[list[int], Tensor]:
    """The axes that the arrays index, and their coordinates, broadcast and side by side along a last axis."""
    axes: list[int] = []
    columns = []
    for axis, array in subscript.arrays:
        axes += range(axis, axis + _axes_used(array))
        if array.dtype == bool:
            _check_mask(x, axis, array)
            columns.append(op.Transpose(op.NonZero(array)))
        else:
            columns.append(op.Unsqueeze(op.Cast(array, np.int64), [array.ndim]))
    if any(column.dims[:-1] != columns[0].dims[:-1] for column in columns):
        try:
            widest = columns[0][..., :1]
            for column in columns[1:]:
                widest = op.Expand(widest, (*column.shape[:-1], 1))
        except Raised:
            raise Raised(IndexError("shape mismatch: indexing arrays could not be broadcast together")) from None
        columns = [op.Expand(column, widest.shape) for column in columns]
    return axes, op.Concat(columns, -1)


def _front_order(rank: int, axes: Sequence[int]) -> list[int]:
    return [*axes, *(axis for axis in range(rank) if axis not in axes)]


def _to_front(x: Tensor, axes: Sequence[int]) -> Tensor:
    return op.Transpose(x, _front_order(x.ndim, axes))


def _from_front(x: Tensor, axes: Sequence[int]) -> Tensor:
    return op.Transpose(x, np.argsort(_front_order(x.ndim, axes)).tolist())


def _move_block(x: Tensor, start: int, count: int, place: int) -> Tensor:
    """Move `count` neighbouring axes from `start` to `place`."""
    rest = [*range(start), *range(start + count, x.ndim)]
    return op.Transpose(x, [*rest[:place], *range(start, start + count), *rest[place:]])
