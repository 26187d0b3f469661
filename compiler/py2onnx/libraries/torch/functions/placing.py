"""The functions that pick or place elements by position."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Failure
from py2onnx.kernels import subscripts
from py2onnx.kernels.axes import fit_like, flat, moved
from py2onnx.libraries.convention import Index
from py2onnx.libraries.torch import indexing, memory
from py2onnx.libraries.torch.arguments import along, like, require, require_equal
from py2onnx.libraries.torch.dtypes import promote, require_same
from py2onnx.libraries.torch.functions.arithmetic import require_mask, scalar_for
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_OUT_OF_BOUNDS = Failure(RuntimeError, "index is out of bounds")
_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _integers(index: Tensor) -> Tensor:
    if index.dtype not in (np.int32, np.int64) and 0 not in index.dims:
        raise Refusal(f"an index must be int32 or int64, not {index.dtype}; torch raises too, unless it is empty")
    return op.Cast(index, np.int64)


def positions(index: Tensor, size: int | Tensor) -> Tensor:
    """An index that may not count from the end: a negative one is sent out of bounds, where the operator fails."""
    index = _integers(index)
    return op.Where(index < 0, size, index)


def _vector(index: Tensor) -> Tensor:
    if index.ndim > 1:
        raise Raised(IndexError("Index is supposed to be a vector"))
    return flat(index)


# Picking


@library.define(*native("index_select"), wrap=memory.contiguous)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    x, axis = along(input, dim)
    return like(input, op.Gather(x, positions(_vector(index), x.size_of(axis)), axis, _OUT_OF_BOUNDS))


def _aligned(x: Tensor, index: Tensor) -> Tensor:
    """`index` with the rank of `x`, which only an empty one may lack."""
    index = along(index, 0)[0]
    if index.ndim != x.ndim:
        require(op.equal(index.size, 0), "Index tensor must have the same number of dimensions as input tensor")
        return op.full([0] * x.ndim, 0, np.int64)
    return index


@library.define(*native("gather"), wrap=memory.contiguous)
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: object = False) -> Tensor:
    x, axis = along(input, dim)
    places = positions(_aligned(x, index), x.size_of(axis))
    found = op.GatherElements(x, places, axis, _OUT_OF_BOUNDS)
    return found if found.ndim == index.ndim else op.Reshape(found, index.shape)


@library.define(*native("take"))
def take(input: Tensor, index: Tensor) -> Tensor:
    return op.Gather(flat(input), _integers(index), 0, subscripts.OUT_OF_BOUNDS)


@library.define(*native("take_along_dim"))
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return gather(flat(input), 0, flat(indices))
    if input.ndim != indices.ndim:
        raise Raised(
            RuntimeError("torch.take_along_dim(): input and indices should have the same number of dimensions")
        )
    (x, axis), (places, _) = along(input, dim), along(_integers(indices), 0)

    def beside(x: Tensor, other: Tensor) -> Tensor:
        return op.Expand(x, [1 if each == axis else size for each, size in enumerate(other.shape)])

    wrapped = places % op.maximum(x.size_of(axis), 1)
    return like(input, op.GatherElements(beside(x, places), beside(wrapped, x), axis, _OUT_OF_BOUNDS))


@library.define(*native("masked_select"))
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    x = op.Expand(input, require_mask(mask).shape)
    return op.Compress(flat(x), flat(fit_like(mask, x)))


@library.define(*native("nonzero", "argwhere"), wrap=memory.in_any_order)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    found = op.NonZero(along(input, 0)[0])
    return tuple(found[axis] for axis in range(max(input.ndim, 1))) if as_tuple else found[: input.ndim].T


@library.define(*native("nonzero_static"), wrap=memory.in_any_order)
def nonzero_static(input: Tensor, *, size: Index, fill_value: Index = -1) -> Tensor:
    require(op.greater_equal(size, 0), "nonzero_static: 'size' must be an non-negative integer")
    return op.Concat([op.tensor(nonzero(input)), op.full([size, input.ndim], fill_value, np.int64)])[:size]


@library.define(torch.where)
def where(condition: Tensor, input: Tensor | None = None, other: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
    if input is None or other is None:
        return nonzero(condition, as_tuple=True)
    return op.Where(condition if condition.dtype == np.uint8 else require_mask(condition), *promote(input, other))


@library.define(torch.Tensor.where)
def where_method(input: Tensor, condition: Tensor, other: Tensor) -> Tensor:
    return op.tensor(where(condition, input, other))


# Placing


def _neutral(reduction: str, dtype: np.dtype[Any]) -> Any:
    if reduction in ("add", "mul") or dtype.kind == "b":
        return dtype.type(reduction in ("mul", "min"))
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(low if reduction == "max" else high)


def _reduced(place: Any, x: Tensor, updates: Tensor, reduce: str, include_self: bool) -> Tensor:
    """`place(x, updates, reduction)` scatters."""
    if reduce not in _REDUCTIONS:
        raise Raised(RuntimeError(f"reduce argument must be either sum, prod, mean, amax or amin, got {reduce}"))
    reduction = _REDUCTIONS[reduce]
    start = x if include_self else place(x, op.full(updates.shape, _neutral(reduction, x.dtype)), "none")
    result: Tensor = place(start, updates, reduction)
    if reduction in ("max", "min") and x.dtype.kind == "f":
        if not include_self and op.current().surrogates:  # autograd lets an element that was left out share a tie
            is_tied = op.Equal(x, result) & ~op.Equal(x, start)
            result = place(op.Where(is_tied, op.StopGradient(x), start), updates, reduction)
        # The runtime's comparisons drop a NaN.
        spoiled = place(op.Cast(op.IsNaN(start), np.int32), op.Cast(op.IsNaN(updates), np.int32), "add")
        return op.Where(spoiled > 0, math.nan, result)
    if reduce != "mean":
        return result
    counts = place(op.full(x.shape, int(include_self), np.int64), op.full(updates.shape, 1, np.int64), "add")
    divisor = op.Cast(op.Max(counts, 1), x.dtype)
    return result / divisor if x.dtype.kind in "fc" else result // divisor


def _scattered(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str | None, include_self: bool
) -> Tensor:
    x, axis = along(input, dim)
    places = positions(_aligned(x, index), x.size_of(axis))
    if source.weak or 0 in places.dims:
        updates = op.full(places.shape, scalar_for(source, x.dtype) if source.weak else np.zeros((), x.dtype))
    else:
        require_same(x, source)
        updates = along(source, 0)[0]
        updates = updates if updates.dims == places.dims else updates[tuple(slice(size) for size in places.shape)]
        updates = op.Reshape(updates, places.shape)

    def place(data: Tensor, new: Tensor, reduction: str) -> Tensor:
        return op.ScatterElements(data, places, new, axis, reduction, _OUT_OF_BOUNDS)

    return like(
        input, place(x, updates, "none") if reduce is None else _reduced(place, x, updates, reduce, include_self)
    )


@library.define(*native("scatter"))
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | None = None,
    *,
    value: Tensor | None = None,
    reduce: str | None = None,
) -> Tensor:
    return _scattered(input, dim, index, op.tensor(value if src is None else src), reduce, True)


@library.define(*native("scatter_add"))
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scattered(input, dim, index, src, "sum", True)


@library.define(*native("scatter_reduce"))
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    return _scattered(input, dim, index, src, reduce, include_self)


def _slices_placed(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str | None, include_self: bool = True
) -> Tensor:
    require_same(input, source)
    x, axis = along(input, dim)
    rows, updates = moved(x, axis, 0), moved(along(source, 0)[0], axis, 0)
    places = positions(_vector(index), x.size_of(axis))[:, None]
    message = "source must have a slice for each index, and else the shape of the tensor"
    require_equal(updates.shape, (places.size_of(0), *rows.shape[1:]), message)

    def place(data: Tensor, new: Tensor, reduction: str) -> Tensor:
        return op.ScatterND(data, places, new, reduction, subscripts.OUT_OF_BOUNDS)

    result = place(rows, updates, "none") if reduce is None else _reduced(place, rows, updates, reduce, include_self)
    return like(input, moved(result, 0, axis))


@library.define(*native("index_add"))
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Tensor | None = None) -> Tensor:
    return _slices_placed(input, dim, index, source if alpha is None else source * op.Cast(alpha, source.dtype), "sum")


@library.define(*native("index_copy"))
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _slices_placed(input, dim, index, source, None)


@library.define(*native("index_reduce"))
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    return _slices_placed(input, dim, index, source, reduce, include_self)


@library.define(*native("index_fill"))
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor) -> Tensor:
    x, axis = along(input, dim)
    subscript = subscripts.parse([*[slice(None)] * axis, _integers(_vector(index))], x.ndim)
    return like(input, subscripts.write(x, subscript, scalar_for(value, x.dtype)))


@library.define(*native("index_put"))
def index_put(vm: Interpreter, input: Tensor, indices: PyValue, values: Tensor, accumulate: bool = False) -> Tensor:
    require_same(input, values)
    parts = tuple(slice(None) if vm.settle(part) is None else part for part in vm.known_items(indices, "`indices`"))
    subscript = indexing.parse(vm, input, parts)
    if accumulate and not subscript.arrays:
        return subscripts.write(input, subscript, subscripts.read(input, subscript) + values)
    return subscripts.write(input, subscript, values, "add" if accumulate else "none")


@library.define(*native("put"))
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    require_same(input, source)
    require(op.equal(index.size, source.size), "put_(): Expected source and index to have the same size", IndexError)
    places, reduction = flat(_integers(index)), "add" if accumulate else "none"
    changed = op.ScatterElements(flat(input), places, flat(source), 0, reduction, subscripts.OUT_OF_BOUNDS)
    return op.Reshape(changed, input.shape)


@library.define(*native("masked_scatter"))
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    require_same(input, source)
    x = op.Expand(input, require_mask(mask).shape)
    places = op.NonZero(flat(fit_like(mask, x)))[0]
    require(op.less_equal(places.size, source.size), "Number of elements of source < number of ones in mask")
    updates = op.Reshape(flat(source)[: places.size], places.shape)
    return op.Reshape(op.ScatterElements(flat(x), places, updates), x.shape)
