"""New arrays made of an array's elements: repeated, rolled, padded, with some inserted or deleted."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels import copies, subscripts
from py2onnx.kernels.axes import along, at, every, fit, flat, moved
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.indices import index_items
from py2onnx.libraries.numpy import casting, memory, reductions, statistics
from py2onnx.libraries.numpy.creation import require_size
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import as_array, library
from py2onnx.libraries.numpy.reductions import Axes
from py2onnx.libraries.numpy.selection import flatnonzero
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_STATISTICS = {
    "maximum": reductions.largest,
    "minimum": reductions.smallest,
    "mean": reductions.mean,
    "median": statistics.median,
}
_PAD_OPTIONS = {
    "constant_values": ("constant",),
    "end_values": ("linear_ramp",),
    "stat_length": tuple(_STATISTICS),
    "reflect_type": ("reflect", "symmetric"),
}


def _resized(x: Tensor, axis: int, size: Index) -> list[Index]:
    return [size if each == axis else x.size_of(each) for each in range(x.ndim)]


@library.define(np.tile, wrap=as_array)
def _tile(A: Tensor, reps: Sizes) -> Tensor:
    return copies.tile(A, reps)


@library.define(np.repeat, np.ndarray.repeat)
def _repeat(a: Tensor, repeats: Tensor, axis: int | None = None) -> Tensor:
    (x, axis), counts = along(a, axis), op.Cast(repeats, np.int64) if repeats.weak else casting.indices(repeats)
    length = x.size_of(axis)
    if not counts.ndim:
        count = op.known(Tensor(counts.value, weak=True))
        require_size(count)
        return copies.repeat(x, count, axis)
    counts = fit(counts, [length])
    op.check(every(counts >= 0), ValueError, "repeats may not contain negative values.")
    return copies.repeat_each(x, counts, axis)


@library.define(np.resize, wrap=as_array)
def _resize(a: Tensor, new_shape: Sizes) -> Tensor:
    for size in new_shape:
        require_size(size)
    source = op.Pad(flat(a), [0, 1], 0)  # an empty array gives zeros
    return op.Reshape(op.Gather(source, op.arange(math.prod(new_shape)) % op.maximum(a.size, 1)), new_shape)


@library.define(np.roll)
def _roll(a: Tensor, shift: Sizes, axis: Axes = None) -> Tensor:
    if axis is None:
        return op.Reshape(_roll(flat(a), shift, 0), a.shape)
    axes = [op.normalize_axis(each, a.ndim) for each in np.atleast_1d(axis)]
    if len(axes) != len(shift) and 1 not in (len(axes), len(shift)):
        raise Raised(ValueError("'shift' and 'axis' should be scalars or 1D sequences of one length"))
    x = a
    for pair in range(max(len(axes), len(shift))):
        place, amount = axes[pair % len(axes)], shift[pair % len(shift)]
        cut = -amount if isinstance(amount, int) and abs(amount) < 2 else -amount % op.maximum(x.size_of(place), 1)
        x = op.Reshape(op.Concat([at(x, place, slice(cut, None)), at(x, place, slice(cut))], place), a.shape)
    return x


def _pairs(vm: Interpreter, value: PyValue, rank: int) -> list[list[Any]]:
    """An argument of `np.pad`, broadcast to a value before and after each axis."""

    def spread(item: PyValue, count: int) -> list[Any]:
        items = vm.known_items(item, "`numpy.pad`") if conversions.to_tensor(vm, item).ndim else (item,)
        if len(items) not in (1, count):
            raise Raised(ValueError("the argument of `pad` does not broadcast to a pair for each axis"))
        return list(items) * (count // len(items))

    rows = spread(value, rank) if conversions.to_tensor(vm, value).ndim > 1 else [value] * rank
    return [spread(row, 2) for row in rows]


@library.define(np.pad, wrap=as_array)
def _pad(
    vm: Interpreter,
    array: Tensor,
    pad_width: PyValue,
    mode: Any = "constant",
    *,
    constant_values: PyValue = None,
    end_values: PyValue = None,
    stat_length: PyValue = None,
    reflect_type: str | None = None,
    **options: PyValue,
) -> Tensor:
    if isinstance(pad_width, dict):
        by_axis = {op.normalize_axis(axis, array.ndim): width for axis, width in vm.entries(pad_width).items()}
        pad_width = tuple(tuple(_pairs(vm, by_axis.get(axis, 0), 1)[0]) for axis in range(array.ndim))
    widths = [[conversions.to_index(vm, width) for width in pair] for pair in _pairs(vm, pad_width, array.ndim)]
    own = {"constant_values": constant_values, "end_values": end_values, "stat_length": stat_length}
    options |= {name: value for name, value in (own | {"reflect_type": reflect_type}).items() if value is not None}
    if callable(mode):
        padded = vm.call(_pad_by_calling, vm.new_array(array), tuple(map(tuple, widths)), mode, vm.new_dict(options))
        return conversions.to_tensor(vm, padded)
    only(mode, "mode", "constant", "empty", "edge", "reflect", "symmetric", "wrap", "linear_ramp", *_STATISTICS)
    if any(mode not in _PAD_OPTIONS.get(name, ()) for name in options):
        raise Raised(ValueError(f"unsupported keyword arguments for mode '{mode}'"))
    for size, (before, after) in zip(array.shape, widths):
        require_size(before, "index can't contain negative values")
        require_size(after, "index can't contain negative values")
        if mode not in ("constant", "empty"):
            possible = (op.tensor(size) > 0) | op.equal(before + after, 0)
            vm.check(possible, ValueError, "can't extend an empty axis using modes other than 'constant' or 'empty'")
    mode = f"odd {mode}" if options.pop("reflect_type", None) == "odd" else mode
    given = next(iter(options.values()), op.INT64_MAX if mode in _STATISTICS else 0)
    values = [[conversions.to_tensor(vm, v) for v in pair] for pair in _pairs(vm, given, array.ndim)]
    pads = [pair[side] for side in (0, 1) for pair in widths]
    if mode in ("edge", "reflect", "wrap"):
        return op.Pad(array, pads, mode=mode)
    if mode in ("constant", "empty") and len({v.value for pair in values for v in pair}) == 1:
        return op.Pad(array, pads, op.Cast(values[0][0], array.dtype))
    for axis, (pair, ends) in enumerate(zip(widths, values)):
        if any(not isinstance(width, int) or width for width in pair):
            padded = functools.partial(_pad_axis, array, axis, pair, ends, mode)
            needed = mode == "constant" or op.tensor(array.size_of(axis)) > 0  # an empty axis has no edge to read
            result = op.cond(needed, padded, functools.partial(op.tensor, array))
            array = op.Reshape(result, _resized(array, axis, array.size_of(axis) + pair[0] + pair[1]))
    return array


def _pad_by_calling(array: Any, widths: Any, function: Any, options: dict[str, Any]) -> Any:
    padded = np.pad(array, widths)
    for axis in range(padded.ndim):
        vectors = np.moveaxis(padded, axis, -1)
        for index in np.ndindex(vectors.shape[:-1]):
            function(vectors[index], widths[axis], axis, options)
    return padded


def _reflected_oddly(x: Tensor, axis: int, widths: list[Index], repeats_edge: bool) -> Tensor:
    """Reflections through the edges: a period of `x` and its image, which rises by the same amount each time."""
    length = x.size_of(axis)
    period = op.maximum(2 * length - (0 if repeats_edge else 2), 1)
    places = op.arange(-widths[0], length + widths[1])
    phase, spread = places % period, range(1, x.ndim - axis)
    first, last = at(x, axis, slice(1)), at(x, axis, slice(-1, None))
    values = op.Gather(x, op.Min(phase, period - phase - int(repeats_edge)), axis)
    values = op.Where(op.Unsqueeze(phase < length, spread), values, 2 * last - values)
    turns = op.Unsqueeze(places // period, spread)
    outside = op.Cast(values + op.Cast(turns, x.dtype) * 2 * (last - first), x.dtype)
    return op.Where(op.equal(turns, 0), op.Cast(values, x.dtype), outside)


def _pad_axis(x: Tensor, axis: int, widths: list[Index], values: list[Tensor], mode: str) -> Tensor:
    length = x.size_of(axis)
    if mode == "symmetric":
        phase = op.arange(-widths[0], length + widths[1]) % (2 * length)
        return op.Gather(x, op.Min(phase, 2 * length - 1 - phase), axis)
    if mode.startswith("odd"):
        return _reflected_oddly(x, axis, widths, repeats_edge=mode == "odd symmetric")
    sides = []
    for side, (width, value) in enumerate(zip(widths, values)):
        if mode in _STATISTICS:
            count = op.known(op.minimum(Tensor(op.Cast(value, np.int64).value, weak=True), length))
            value = _STATISTICS[mode](
                at(x, axis, slice(length - count, None) if side else slice(count)), axis, keepdims=True
            )
            value = op.Round(value) if x.dtype.kind in "iu" else value
        elif mode == "linear_ramp":
            steps = op.Unsqueeze(op.arange(width)[:: -1 if side else 1], range(1, x.ndim - axis))
            edge = op.Cast(op.Gather(x, np.array([-side]), axis), np.float64)
            value = steps * ((edge - value) / width) + value
            value = op.Floor(value) if x.dtype.kind in "iu" else value
        sides.append(fit(op.Cast(value, x.dtype), _resized(x, axis, width)))
    return op.Concat([sides[0], x, sides[1]], axis)


def _positions(vm: Interpreter, obj: PyValue, length: Index) -> Tensor:
    """The `obj` of `insert` and `delete` as integers."""
    [item] = index_items(vm, (obj,))
    if isinstance(item, slice):
        return op.arange(length)[item]
    positions = op.tensor(item)
    return flatnonzero(positions) if positions.dtype == bool else op.Cast(positions, np.int64)


@library.define(np.delete)
def _delete(vm: Interpreter, arr: Tensor, obj: PyValue, axis: int | None = None) -> Tensor:
    x, axis = along(arr, axis)
    subscript = subscripts.parse(index_items(vm, (obj,)), 1)
    kept = subscripts.write(op.full([x.size_of(axis)], True), subscript, op.tensor(np.False_))
    if axis:
        memory.note_other_order(vm)
    return op.Compress(x, kept, axis)


@library.define(np.insert)
def _insert(vm: Interpreter, arr: Tensor, obj: PyValue, values: PyValue, axis: int | None = None) -> Tensor:
    x, axis = along(arr, axis)
    length, new = x.size_of(axis), casting.converted(vm, values, x.dtype)
    places = _positions(vm, obj, length)
    if places.ndim > 1:
        raise Raised(ValueError("index array argument obj to insert must be one dimensional or scalar"))
    vm.check(every((places >= -length) & (places <= length)), IndexError, "the index to insert at is out of bounds")
    new = op.Unsqueeze(new, range(x.ndim - new.ndim))
    if new.ndim > x.ndim:
        raise Refusal("`numpy.insert` is given values of a higher rank than the array")
    if not places.ndim:
        new = moved(new, 0, axis)
        new = fit(new, _resized(x, axis, new.size_of(axis)))
        return op.Concat([at(x, axis, slice(places)), new, at(x, axis, slice(places, None))], axis)
    places = op.Expand(op.Where(places < 0, places + length, places), [new.size_of(axis)])  # one place takes them all
    joined = op.Concat([fit(new, _resized(x, axis, places.size)), x], axis)
    keys = op.Concat([places, op.arange(length)])
    return op.Gather(joined, op.TopK(keys, keys.size, largest=0)[1], axis)
