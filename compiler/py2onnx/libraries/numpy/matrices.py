"""Diagonals and triangles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index
from py2onnx.libraries.numpy import memory, reductions
from py2onnx.libraries.numpy.casting import DTypeSpec
from py2onnx.libraries.numpy.creation import diagonals
from py2onnx.libraries.numpy.defining import defines, flat
from py2onnx.libraries.numpy.selection import nonzero
from py2onnx.ops import Tensor
from py2onnx.parser.interpreter import Interpreter


def diagonal_of(x: Tensor, offset: Index = 0, axis1: int = -2, axis2: int = -1) -> Tensor:
    if x.ndim < 2:
        raise Raised(ValueError("diag requires an array of at least two dimensions"))
    pair = op.normalize_axes([axis1, axis2], x.ndim)
    x = op.Transpose(x, [*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    *batch, rows, columns = x.shape
    down, right = op.maximum(-offset, 0), op.maximum(offset, 0)
    places = op.arange(op.minimum(rows - down, columns - right)) * (columns + 1) + (down * columns + right)
    return op.Gather(op.Reshape(x, [*batch, rows * columns]), places, -1)


@defines(np.diagonal, np.ndarray.diagonal)
def _diagonal(vm: Interpreter, a: Any, offset: Index = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return memory.view(vm, a, lambda x: diagonal_of(x, offset, axis1, axis2), readonly=True)


@defines(np.linalg.diagonal)
def _last_diagonal(vm: Interpreter, x: Any, /, *, offset: Index = 0) -> Any:
    return _diagonal(vm, x, offset, -2, -1)


@defines(np.trace, np.ndarray.trace)
def _trace(
    a: Tensor, offset: Index = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeSpec = None, out: None = None
) -> Tensor:
    return reductions.total(diagonal_of(a, offset, axis1, axis2), -1, dtype)


@defines(np.linalg.trace)
def _last_trace(x: Tensor, /, *, offset: Index = 0, dtype: DTypeSpec = None) -> Tensor:
    return _trace(x, offset, -2, -1, dtype)


@defines(np.diagflat)
def _diagflat(v: Tensor, k: Index = 0) -> Tensor:
    row = op.Pad(flat(v), [op.maximum(k, 0), op.maximum(-k, 0)], 0)
    return op.Where(op.equal(diagonals(row.size, row.size), k), row, np.zeros((), v.dtype))


@defines(np.diag)
def _diag(vm: Interpreter, v: Any, k: Index = 0) -> Any:
    data = conversions.to_tensor(vm, v)
    if data.ndim not in (1, 2):
        raise Raised(ValueError("Input must be 1- or 2-d."))
    return _diagonal(vm, v, k) if data.ndim == 2 else vm.new_array(_diagflat(data, k))


def _triangle(name: str, upper: bool) -> tuple[Callable[..., Any], ...]:
    @defines(getattr(np, name))
    def triangle(m: Tensor, k: Index = 0) -> Tensor:
        return op.Trilu(op.Expand(m, [m.size_of(-1), 1]) if m.ndim < 2 else m, k, upper)

    @defines(getattr(np, f"{name}_indices"))
    def indices(n: Index, k: Index = 0, m: Index | None = None) -> tuple[Tensor, ...]:
        place = diagonals(n, n if m is None else m)
        return nonzero(place >= k if upper else place <= k)

    @defines(getattr(np, f"{name}_indices_from"))
    def indices_from(arr: Tensor, k: Index = 0) -> tuple[Tensor, ...]:
        if arr.ndim != 2:
            raise Raised(ValueError("input array must be 2-d"))
        return indices(arr.size_of(0), k, arr.size_of(1))

    return triangle, indices, indices_from


GENERATED = (*_triangle("triu", True), *_triangle("tril", False))


@defines(np.vander)
def _vander(x: Tensor, N: Index | None = None, increasing: bool = False) -> Tensor:
    if x.ndim != 1:
        raise Raised(ValueError("x must be a one-dimensional array or sequence."))
    op.check(op.tensor(N if N is not None else 0) >= 0, ValueError, "negative dimensions are not allowed")
    powers = op.arange(x.size if N is None else N)
    return op.Pow(op.Unsqueeze(x, [1]), powers if increasing else powers[::-1])
