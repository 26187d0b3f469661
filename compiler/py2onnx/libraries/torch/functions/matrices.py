"""Diagonals, triangles, and the grids and tables that are made from several tensors."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.axes import diagonal_of, diagonals, flat
from py2onnx.libraries.convention import Index
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import axis_of, require
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.functions.reductions import total
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue


def _pair(dim1: int, dim2: int, rank: int) -> tuple[int, int]:
    first, second = axis_of(dim1, rank), axis_of(dim2, rank)
    if first == second:
        raise Raised(RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}"))
    return first, second


@library.define(*native("diagonal"))
def diagonal(vm: Interpreter, input: PyValue, offset: Index = 0, dim1: int = 0, dim2: int = 1) -> PyValue:
    axes = _pair(dim1, dim2, vm.data(input).ndim)
    return memory.view(vm, input, lambda x: diagonal_of(x, offset, *axes))


@library.define(*native("diag_embed"))
def diag_embed(input: Tensor, offset: Index = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    rank = input.ndim + 1
    axes, batch = _pair(dim1, dim2, rank), [0] * (input.ndim - 1)
    row = op.Pad(input, [*batch, op.maximum(offset, 0), *batch, op.maximum(-offset, 0)], 0)
    chosen = op.equal(diagonals(row.size_of(-1), row.size_of(-1)), offset)
    matrices = op.Where(chosen, row[..., None, :], np.zeros((), input.dtype))
    return op.Transpose(matrices, np.argsort([*(axis for axis in range(rank) if axis not in axes), *axes]).tolist())


@library.define(*native("diag"))
def diag(input: Tensor, diagonal: Index = 0) -> Tensor:
    if input.ndim not in (1, 2):
        raise Raised(RuntimeError(f"diag(): Supports 1D or 2D tensors. Got {input.ndim}D"))
    return diag_embed(input, diagonal) if input.ndim == 1 else diagonal_of(input, diagonal)


@library.define(*native("diagflat"))
def diagflat(input: Tensor, offset: Index = 0) -> Tensor:
    return diag_embed(flat(input), offset)


@library.define(*native("trace"))
def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise Raised(RuntimeError(f"trace: expected a matrix, but got tensor with dim {input.ndim}"))
    return total(diagonal_of(input))


@library.inline(*native("fill_diagonal_"))
def _fill_diagonal(input: Any, fill_value: Any, wrap: bool = False) -> Any:
    if input.dim() < 2 or (input.dim() > 2 and min(input.shape) != max(input.shape)):
        raise RuntimeError("fill_diagonal_ needs a matrix, or more dimensions that are all of one length")
    if input.dim() > 2:
        input[(torch.arange(len(input)),) * input.dim()] = fill_value
        return input
    rows, columns = torch.arange(input.size(0))[:, None], torch.arange(input.size(1))
    return input.masked_fill_((rows % (input.size(1) + 1) if wrap else rows) == columns, fill_value)


def _define_triangle(name: str, upper: int) -> None:
    @library.define(*native(name))
    def triangle(input: Tensor, diagonal: Index = 0) -> Tensor:
        if input.ndim < 2:
            raise Raised(RuntimeError(f"{name}: input tensor must have at least 2 dimensions"))
        return op.Trilu(input, diagonal, upper=upper)

    @library.define(*native(f"{name}_indices"))
    def indices(row: Index, col: Index, offset: Index = 0, *, dtype: DType | None = None) -> Tensor:
        require(op.greater_equal(op.minimum(row, col), 0), "row and col must be non-negative")
        places = diagonals(row, col)
        return dtypes.cast(op.NonZero(places >= offset if upper else places <= offset), dtype)


_define_triangle("triu", 1)
_define_triangle("tril", 0)


@library.inline(*native("block_diag"))
def _block_diag(tensors: Any) -> Any:
    if not len(tensors):
        return torch.zeros(1, 0)
    blocks = [torch.atleast_2d(tensor) for tensor in tensors]
    width, start, rows = sum([block.size(1) for block in blocks]), 0, []
    for block in blocks:
        if block.dim() > 2:
            raise RuntimeError("torch.block_diag: Input tensors must have 2 or fewer dimensions.")
        rows.append(torch.constant_pad_nd(block, (start, width - start - block.size(1))))
        start += block.size(1)
    return torch.cat(rows)


@library.hook("spread")
def block_diag_of_many(vm: Interpreter, function: PyValue, rows: PyValue, kwargs: PyValue) -> PyValue:
    return vm.apply(native("block_diag")[0], (rows,), kwargs) if function is torch.block_diag else DECLINE


@library.inline(*native("vander"))
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    if x.dim() != 1:
        raise RuntimeError("x must be a one-dimensional tensor.")
    powers = x[:, None] ** torch.arange(len(x) if N is None else N)
    return powers if increasing else powers.flip(1)


# Grids


@library.inline(*native("meshgrid"))
def _meshgrid(tensors: Any, *, indexing: Any = "ij") -> Any:
    if indexing not in ("ij", "xy") or not len(tensors):
        raise RuntimeError('torch.meshgrid expects some tensors, and indexing to be one of "xy" or "ij"')
    if any(tensor.dim() > 1 or tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise RuntimeError("torch.meshgrid expects 0D or 1D tensors of the same dtype")
    axes = list(range(len(tensors)))
    axes = [1, 0, *axes[2:]] if indexing == "xy" and len(axes) > 1 else axes
    shape = [tensors[axis].numel() for axis in axes]
    lines = [x.view([x.numel() if each == axis else 1 for each in axes]) for axis, x in enumerate(tensors)]
    return tuple([line.expand(shape) for line in lines])


@library.inline(*native("cartesian_prod"))
def _cartesian_product(tensors: Any) -> Any:
    if any(tensor.dim() != 1 for tensor in tensors):
        raise RuntimeError("cartesian_prod expects 1D vectors")
    if len(tensors) == 1:
        return tensors[0]
    return torch.stack([grid.flatten() for grid in torch.meshgrid(tensors, indexing="ij")], 1)


@library.define(*native("combinations"))
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if input.ndim != 1 or r < 0:
        raise Raised(RuntimeError("combinations expects a 1D vector, and an r that is not negative"))
    if not r:
        return input[:0]
    steps = diagonals(input.size, input.size) >= (0 if with_replacement else 1)
    ascends = functools.reduce(lambda mask, _: mask[..., None] & steps, range(r - 1), op.full(input.shape, True))
    return op.Gather(input, op.NonZero(ascends).T)


@library.define(*native("kron"))
def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    a, b = (op.Unsqueeze(x, range(rank - x.ndim)) for x in dtypes.promote(input, other))
    pairs = op.Unsqueeze(a, range(1, 2 * rank, 2)) * op.Unsqueeze(b, range(0, 2 * rank, 2))
    return op.Reshape(pairs, list(map(math.prod, zip(a.shape, b.shape))))
