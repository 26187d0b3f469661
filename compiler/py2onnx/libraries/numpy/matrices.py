"""Diagonals and triangles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.axes import diagonal_of, diagonals, flat
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index
from py2onnx.libraries.numpy import memory, reductions
from py2onnx.libraries.numpy.casting import DTypeSpec
from py2onnx.libraries.numpy.library import library
from py2onnx.libraries.numpy.selection import nonzero
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(np.diagonal, np.ndarray.diagonal)
def _diagonal(vm: Interpreter, a: PyValue, offset: Index = 0, axis1: int = 0, axis2: int = 1) -> PyValue:
    return memory.view(vm, a, lambda x: diagonal_of(x, offset, axis1, axis2), readonly=True)


@library.define(np.linalg.diagonal)
def _last_diagonal(vm: Interpreter, x: PyValue, /, *, offset: Index = 0) -> PyValue:
    return _diagonal(vm, x, offset, -2, -1)


@library.define(np.trace, np.ndarray.trace)
def _trace(
    a: Tensor, offset: Index = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeSpec = None, out: None = None
) -> Tensor:
    return reductions.total(diagonal_of(a, offset, axis1, axis2), -1, dtype)


@library.define(np.linalg.trace)
def _last_trace(x: Tensor, /, *, offset: Index = 0, dtype: DTypeSpec = None) -> Tensor:
    return _trace(x, offset, -2, -1, dtype)


@library.define(np.diagflat)
def _diagflat(v: Tensor, k: Index = 0) -> Tensor:
    row = op.Pad(flat(v), [op.maximum(k, 0), op.maximum(-k, 0)], 0)
    return op.Where(op.equal(diagonals(row.size, row.size), k), row, np.zeros((), v.dtype))


@library.define(np.diag)
def _diag(vm: Interpreter, v: PyValue, k: Index = 0) -> PyValue:
    data = conversions.to_tensor(vm, v)
    if data.ndim not in (1, 2):
        raise Raised(ValueError("Input must be 1- or 2-d."))
    return _diagonal(vm, v, k) if data.ndim == 2 else vm.new_array(_diagflat(data, k))


def _triangle(name: str, upper: bool) -> tuple[Callable[..., Any], ...]:
    @library.define(getattr(np, name))
    def triangle(m: Tensor, k: Index = 0) -> Tensor:
        return op.Trilu(op.Expand(m, [m.size_of(-1), 1]) if m.ndim < 2 else m, k, upper)

    @library.define(getattr(np, f"{name}_indices"))
    def indices(n: Index, k: Index = 0, m: Index | None = None) -> tuple[Tensor, ...]:
        place = diagonals(n, n if m is None else m)
        return nonzero(place >= k if upper else place <= k)

    @library.define(getattr(np, f"{name}_indices_from"))
    def indices_from(arr: Tensor, k: Index = 0) -> tuple[Tensor, ...]:
        if arr.ndim != 2:
            raise Raised(ValueError("input array must be 2-d"))
        return indices(arr.size_of(0), k, arr.size_of(1))

    return triangle, indices, indices_from


_triangle("triu", True)
_triangle("tril", False)


@library.define(np.vander)
def _vander(x: Tensor, N: Index | None = None, increasing: bool = False) -> Tensor:
    if x.ndim != 1:
        raise Raised(ValueError("x must be a one-dimensional array or sequence."))
    op.check(op.tensor(N if N is not None else 0) >= 0, ValueError, "negative dimensions are not allowed")
    powers = op.arange(x.size if N is None else N)
    return op.Pow(op.Unsqueeze(x, [1]), powers if increasing else powers[::-1])
