"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.dtypes import promote, require_same
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(*native("matmul", "linalg.matmul"))
def matmul(input: Tensor, other: Tensor) -> Tensor:
    require_same(input, other)
    return op.MatMul(input, other)


def _of_ranks(a: Tensor, b: Tensor, *ranks: int) -> Tensor:
    if (a.ndim, b.ndim) != ranks:
        raise Raised(
            RuntimeError(f"expected tensors of {ranks[0]} and {ranks[1]} dimensions, not {a.ndim} and {b.ndim}")
        )
    if a.ndim == 3 and a.dims[0] != b.dims[0]:
        require(op.equal(a.size_of(0), b.size_of(0)), "the two batches must have the same size")
    return matmul(a, b)


@library.define(*native("mm"))
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    return _of_ranks(input, mat2, 2, 2)


@library.define(*native("bmm"))
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return _of_ranks(input, mat2, 3, 3)


@library.define(*native("mv"))
def mv(input: Tensor, vec: Tensor) -> Tensor:
    return _of_ranks(input, vec, 2, 1)


@library.define(*native("dot"))
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return _of_ranks(input, tensor, 1, 1)


@library.define(*native("outer", "ger"))
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    if (input.ndim, vec2.ndim) != (1, 1):
        raise Raised(RuntimeError("outer: Expected 1-D arguments"))
    a, b = promote(input, vec2)
    return a[:, None] * b


def _added(input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """With `beta=0` the input is ignored, NaN and all."""
    require_same(input, product)
    scaled = product * op.Cast(alpha, product.dtype)
    return scaled + input * op.Cast(beta, input.dtype) if beta else scaled


@library.define(*native("addmm"))
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if input.dtype.kind == "f" and (beta, alpha) == (1, 1):
        require_same(input, mat1, mat2)
        return op.Gemm(mat1, mat2, input)
    return _added(input, mm(mat1, mat2), beta, alpha)


@library.define(*native("baddbmm"))
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _added(input, bmm(batch1, batch2), beta, alpha)


@library.define(*native("addbmm"))
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _added(input, op.ReduceSum(bmm(batch1, batch2), [0], 0), beta, alpha)


@library.define(*native("addmv"))
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return _added(input, mv(mat, vec), beta, alpha)


@library.define(*native("linear"))
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    require_same(input, weight, bias)
    if input.ndim == weight.ndim == 2 and input.dtype.kind == "f":
        return op.Gemm(input, weight, bias, transB=1)
    product = op.MatMul(input, weight.T)
    return product if bias is None else product + bias


@library.define(torch.einsum)
def einsum(vm: Interpreter, equation: str, *operands: PyValue) -> Tensor:
    if len(operands) == 1 and conversions.sequence_items(vm, operands[0]) is not None:
        operands = vm.known_items(operands[0], "the operands of `einsum`")
    xs = [conversions.to_tensor(vm, operand) for operand in operands]
    require_same(*xs)
    return op.Einsum(xs, equation)
