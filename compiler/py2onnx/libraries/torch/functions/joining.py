"""Joining tensors, and new tensors made of one tensor's elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure, Value
from py2onnx.kernels import copies
from py2onnx.kernels.axes import at, fit, flat
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import Dims, along, axes_of, axis_of, require, sizes
from py2onnx.libraries.torch.library import library, native
from py2onnx.libraries.torch.ranks import Concatenated, Stacked
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_MISFIT = Failure(RuntimeError, "expected a non-empty list of tensors of matching sizes")


def _in_common_dtype(parts: list[Tensor]) -> list[Tensor]:
    if not parts:
        raise Raised(_MISFIT.kind(_MISFIT.message))
    dtype = dtypes.common(*(part.dtype for part in parts))
    return [op.Cast(part, dtype) for part in parts]


@library.define(*native("cat", "concat", "concatenate"))
def concatenate(tensors: Concatenated, dim: int = 0) -> Tensor:
    if isinstance(tensors, Value):
        return op.ConcatFromSequence(tensors, axis_of(dim, tensors.type.rank), 0, _MISFIT)
    parts = _in_common_dtype(tensors)
    require(all(part.ndim for part in parts), "zero-dimensional tensor cannot be concatenated")
    rank = max(part.ndim for part in parts)
    kept = [part for part in parts if part.dims != (0,) and (part.ndim > 1 or rank == 1)]
    for part in parts:  # `torch.tensor([])` joins with anything
        if part.ndim == 1 and rank > 1:
            require(op.equal(part.size, 0), "Tensors must have same number of dimensions")
    return op.Concat(kept, axis_of(dim, kept[0].ndim)) if kept else parts[0]


@library.define(*native("stack"))
def stack(tensors: Stacked, dim: int = 0) -> Tensor:
    if isinstance(tensors, Value):
        return op.ConcatFromSequence(tensors, axis_of(dim, tensors.type.rank + 1), 1, _MISFIT)
    parts = _in_common_dtype(tensors)
    axis = axis_of(dim, parts[0].ndim + 1)
    return op.Concat([op.Unsqueeze(part, [axis]) for part in parts], axis)


def _define_stacking(names: str, prepare: Any, dim: int) -> None:
    @library.inline(*native(*names.split()))
    def stacking(tensors: Any) -> Any:
        parts = [prepare(x) for x in tensors]
        return torch.cat(parts, min(dim, parts[0].dim() - 1) if len(parts) else 0)


def _as_columns(x: Any) -> Any:
    return x.reshape(x.numel(), 1) if x.dim() < 2 else x


_define_stacking("hstack", torch.atleast_1d, 1)
_define_stacking("vstack row_stack", torch.atleast_2d, 0)
_define_stacking("dstack", torch.atleast_3d, 2)
_define_stacking("column_stack", _as_columns, 1)


# Copies of one tensor's elements


def _tiled(x: Tensor, counts: Sizes) -> Tensor:
    for count in counts:
        require(op.greater_equal(count, 0), "Trying to create tensor with negative dimension")
    return copies.tile(x, counts)


@library.define(*native("repeat"), wrap=memory.contiguous)
def repeat(vm: Interpreter, input: Tensor, *spread: PyValue, repeats: PyValue = None) -> Tensor:
    counts = sizes(vm, spread, repeats)
    if len(counts) < input.ndim:
        raise Raised(RuntimeError("Number of dimensions of repeat dims can not be smaller than that of the tensor"))
    return _tiled(input, counts)


@library.define(*native("tile"), wrap=memory.contiguous)
def tile(vm: Interpreter, input: Tensor, *spread: PyValue, dims: PyValue = None) -> Tensor:
    return _tiled(input, sizes(vm, spread, dims))


@library.define(*native("repeat_interleave"))
def repeat_interleave(
    input: Tensor | None = None,
    repeats: Tensor | None = None,
    dim: int | None = None,
    *,
    output_size: Index | None = None,
) -> Tensor:
    if input is None or repeats is None:  # the counts alone repeat their own indices
        counts = op.tensor(repeats if input is None else input)
        return repeat_interleave(op.Cast(op.arange(counts.size), counts.dtype), counts, output_size=output_size)
    x, axis = (flat(input), 0) if dim is None else along(input, dim)
    if repeats.ndim > 1 or repeats.dtype.kind != "i":
        raise Raised(RuntimeError("repeats must be an integer, or a 0-dim or 1-dim tensor of them"))
    require(repeats >= 0, "repeats can not be negative")
    counts = op.Cast(repeats, np.int64)
    if counts.ndim:
        result = copies.repeat_each(x, fit(counts, [x.size_of(axis)]), axis)
    else:
        result = copies.repeat(x, op.known(repeats if repeats.weak else Tensor(counts.value, weak=True)), axis)
    if output_size is not None:
        require(op.equal(output_size, result.size_of(axis)), "repeat_interleave: Invalid output_size")
    return result


def _flipped(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = axes_of(x, dims) if dims else []
    return x[tuple(slice(None, None, -1 if axis in axes else None) for axis in range(x.ndim))]


@library.define(*native("flip"))
def flip(vm: Interpreter, input: Tensor, *spread: PyValue, dims: PyValue = None) -> Tensor:
    return _flipped(input, vm.constant(sizes(vm, spread, dims), "`dims` of `flip`"))


@library.define(*native("fliplr"))
def flip_columns(input: Tensor) -> Tensor:
    require(input.ndim >= 2, "Input must be >= 2-d.")
    return _flipped(input, [1])


@library.define(*native("flipud"))
def flip_rows(input: Tensor) -> Tensor:
    require(input.ndim >= 1, "Input must be >= 1-d.")
    return _flipped(input, [0])


@library.define(*native("rot90"), wrap=memory.in_any_order)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    require(len(dims) == 2 and input.ndim >= 2, "expected total rotation dims == 2, and a tensor that has them")
    first, second = axes_of(input, dims)
    flipped = _flipped(input, [[], [second], [first, second], [first]][k % 4])
    swapped = [{first: second, second: first}.get(axis, axis) for axis in range(input.ndim)]
    return op.Transpose(flipped, swapped) if k % 2 else flipped


@library.define(*native("roll"))
def roll(input: Tensor, shifts: Sizes, dims: Dims = None) -> Tensor:
    listed = [dims] if isinstance(dims, int) else dims or ()
    require(len(shifts) == max(len(listed), 1), "shifts and dimensions must align")
    x = input if listed else flat(input)
    for shift, dim in zip(shifts, listed or [0]):
        axis = axis_of(dim, x.ndim)
        cut = op.known(op.tensor(-shift % op.known(op.maximum(x.size_of(axis), 1))))
        x = op.Reshape(op.Concat([at(x, axis, slice(cut, None)), at(x, axis, slice(cut))], axis), x.shape)
    return op.Reshape(x, input.shape)
