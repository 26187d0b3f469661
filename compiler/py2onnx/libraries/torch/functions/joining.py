"""Joining tensors, and new tensors made of one tensor's elements."""

from __future__ import annotations

import functools

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure, Value
from py2onnx.kernels import copies
from py2onnx.libraries.convention import Index, Tensors
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import axis_of, require, sizes
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue

_MISFIT = Failure(RuntimeError, "expected a non-empty list of tensors of matching sizes")


def _in_common_dtype(parts: list[Tensor]) -> list[Tensor]:
    if not parts:
        raise Raised(_MISFIT.kind(_MISFIT.message))
    dtype = functools.reduce(torch.promote_types, [dtypes.to_torch(part.dtype) for part in parts])
    return [op.Cast(part, dtypes.to_numpy(dtype)) for part in parts]


@library.define(*native("cat", "concat", "concatenate"))
def concatenate(tensors: Tensors, dim: int = 0) -> Tensor:
    if isinstance(tensors, Value):
        return op.ConcatFromSequence(tensors, axis_of(dim, tensors.type.rank), 0, _MISFIT)
    parts = _in_common_dtype(tensors)
    kept = [part for part in parts if part.dims != (0,)]  # `torch.tensor([])` joins with anything
    return op.Concat(kept, axis_of(dim, kept[0].ndim)) if kept else parts[0]


@library.define(*native("stack"))
def stack(tensors: Tensors, dim: int = 0) -> Tensor:
    if isinstance(tensors, Value):
        return op.ConcatFromSequence(tensors, axis_of(dim, tensors.type.rank + 1), 1, _MISFIT)
    parts = _in_common_dtype(tensors)
    axis = axis_of(dim, parts[0].ndim + 1)
    return op.Concat([op.Unsqueeze(part, [axis]) for part in parts], axis)


@library.define(*native("repeat"))
def repeat(vm: Interpreter, input: Tensor, *spread: PyValue, repeats: PyValue = None) -> Tensor:
    counts = sizes(vm, spread, repeats)
    if len(counts) < input.ndim:
        raise Raised(RuntimeError("Number of dimensions of repeat dims can not be smaller than that of the tensor"))
    return op.Tile(op.Unsqueeze(input, range(len(counts) - input.ndim)), counts)


@library.define(*native("repeat_interleave"))
def repeat_interleave(input: Tensor, repeats: Tensor, dim: int | None = None, *, output_size: object = None) -> Tensor:
    x, axis = (op.Reshape(input, [-1]), 0) if dim is None else (input, axis_of(dim, input.ndim))
    require(repeats >= 0, "repeats can not be negative")
    count = op.known(Tensor(op.Reshape(repeats, []).value, weak=True))
    return copies.repeat(x, count, axis)


@library.define(*native("flip"))
def flip(vm: Interpreter, input: Tensor, *spread: PyValue, dims: PyValue = None) -> Tensor:
    axes = {axis_of(vm.constant(dim, "`dims` of `flip`"), input.ndim) for dim in sizes(vm, spread, dims)}
    return input[tuple(slice(None, None, -1 if axis in axes else None) for axis in range(input.ndim))]


@library.define(*native("triu"))
def upper_triangle(input: Tensor, diagonal: Index = 0) -> Tensor:
    return op.Trilu(input, diagonal, upper=1)


@library.define(*native("tril"))
def lower_triangle(input: Tensor, diagonal: Index = 0) -> Tensor:
    return op.Trilu(input, diagonal, upper=0)
