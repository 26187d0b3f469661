"""Norms of vectors and matrices."""

from __future__ import annotations

import functools
import math
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import norms
from py2onnx.libraries.slopes import root_of_squares
from py2onnx.libraries.torch import decomposing
from py2onnx.libraries.torch.arguments import Dims, axes_of, axis_of, require
from py2onnx.libraries.torch.dtypes import DType, cast, promote, require_floats
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter

Order = Any  # None, a number or a string


def _of_vectors(vm: Interpreter, x: Tensor, order: float, axes: list[int]) -> Tensor:
    """A zero passes no gradient, though the derivative of a root is infinite there."""
    x = abs(x) if x.dtype.kind == "c" or not axes else x
    if not axes:
        return op.Cast(op.not_equal(x, 0), x.dtype) if order == 0 else x
    if not vm.gradient or order in (0, 1, math.inf, -math.inf) or order < 0:
        return norms.of_vectors(x, order, axes)
    if order == 2:
        return root_of_squares(vm, op.ReduceSumSquare(x, axes))

    def power(base: Tensor, exponent: float) -> Tensor:
        return op.Where(op.equal(base, 0), 0, op.Where(op.equal(base, 0), 1, base) ** exponent)

    return power(op.ReduceSum(power(abs(x), float(order)), axes), 1 / order)


@library.define(*native("linalg.vector_norm"))
def vector_norm(
    vm: Interpreter,
    input: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    require_floats("linalg.vector_norm", input)
    axes = axes_of(input, dim)
    if ord < 0 or ord == math.inf:
        require(op.greater(math.prod(map(input.size_of, axes)), 0), "this norm of an empty tensor has no identity")
    result = _of_vectors(vm, cast(input, dtype), ord, axes)
    return result if keepdim or not axes else op.Squeeze(result, axes)


@library.define(*native("linalg.matrix_norm"))
def matrix_norm(
    vm: Interpreter,
    input: Tensor,
    ord: Order = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    require_floats("linalg.matrix_norm", input)
    axes = axes_of(input, dim)
    if len(axes) != 2 or ord not in norms.MATRIX_ORDERS:
        raise Raised(RuntimeError(f"linalg.matrix_norm: it needs two dimensions, and has no order {ord}"))
    if ord == "fro":
        return vector_norm(vm, input, 2, axes, keepdim, dtype=dtype)
    rows, columns = axes
    if ord in (-1, -2, -math.inf):
        compared = {-1: [columns], -2: axes}.get(ord, [rows])
        require(op.greater(math.prod(map(input.size_of, compared)), 0), "this norm of an empty matrix has no identity")
    result = norms.of_matrices(
        cast(input, dtype), ord, rows, columns, functools.partial(decomposing.singular_values, vm)
    )
    return result if keepdim else op.Squeeze(result, axes)


@library.define(*native("linalg.norm"))
def linalg_norm(
    vm: Interpreter,
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    axes = axes_of(input, dim)
    if isinstance(ord, str) or (ord is not None and len(axes) > 1):
        return matrix_norm(vm, input, ord, axes, keepdim, dtype=dtype)
    return vector_norm(vm, input, 2 if ord is None else ord, axes, keepdim, dtype=dtype)


@library.define(*native("norm"))
def norm(
    vm: Interpreter, input: Tensor, p: Order = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return vector_norm(vm, input, 2 if p is None else p, dim, keepdim, dtype=dtype)


@library.define(*native("frobenius_norm"))
def frobenius_norm(vm: Interpreter, input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return vector_norm(vm, input, 2, dim, keepdim)


@library.define(*native("nuclear_norm"))
def nuclear_norm(vm: Interpreter, input: Tensor, dim: Dims = (-2, -1), keepdim: bool = False) -> Tensor:
    return matrix_norm(vm, input, "nuc", dim, keepdim)


@library.define(*native("dist"))
def dist(vm: Interpreter, input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return vector_norm(vm, op.Sub(*promote(input, other)), p)


@library.define(*native("renorm"))
def renorm(vm: Interpreter, input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    if p <= 0 or maxnorm < 0 or input.ndim < 2:
        raise Raised(RuntimeError("renorm: it needs a positive p, a maxnorm that is not negative, and two dimensions"))
    lengths = _of_vectors(vm, input, p, [axis for axis in range(input.ndim) if axis != axis_of(dim, input.ndim)])
    return input * op.Where(lengths > maxnorm, maxnorm / (lengths + 1e-7), 1)
