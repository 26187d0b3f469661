"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import contraction
from py2onnx.kernels.axes import fit_like
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Number
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.arguments import axes_of, require
from py2onnx.libraries.torch.dtypes import promote, require_same
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue


@library.define(*native("matmul", "linalg.matmul"), wrap=memory.contiguous)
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


@library.define(*native("mm"), wrap=memory.contiguous)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    return _of_ranks(input, mat2, 2, 2)


@library.define(*native("bmm"), wrap=memory.contiguous)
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


def _is(factor: Tensor | float, number: float) -> bool:
    value = op.tensor(factor).const
    return value is not None and bool(value == number)


def _added(input: Tensor, product: Tensor, beta: Tensor | float, alpha: Tensor | float) -> Tensor:
    """With `beta=0` the input is ignored, NaN and all."""
    require_same(input, product)
    scaled = product * op.Cast(alpha, product.dtype)
    return op.Where(op.equal(beta, 0), scaled, scaled + fit_like(input * op.Cast(beta, input.dtype), scaled))


@library.define(*native("addmm"), wrap=memory.contiguous)
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    if input.dtype.kind == "f" and _is(beta, 1) and _is(alpha, 1) and input.ndim <= 2:
        require_same(input, mat1, mat2)
        return op.Gemm(mat1, mat2, input)
    return _added(input, mm(mat1, mat2), beta, alpha)


@library.define(*native("baddbmm"), wrap=memory.contiguous)
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return _added(input, bmm(batch1, batch2), beta, alpha)


@library.define(*native("addbmm"))
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return _added(input, op.ReduceSum(bmm(batch1, batch2), [0], 0), beta, alpha)


@library.define(*native("addmv"))
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return _added(input, mv(mat, vec), beta, alpha)


@library.define(*native("addr"))
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    start, product = promote(input, outer(vec1, vec2))
    return _added(start, product, beta, alpha)


@library.define(*native("tensordot"), wrap=memory.contiguous)
def tensordot(input: Tensor, other: Tensor, dims_self: Sequence[int], dims_other: Sequence[int]) -> Tensor:
    require_same(input, other)
    require(len(dims_self) == len(dims_other), "both dimension lists should have same length")
    left, right = (axes_of(x, dims) if dims else [] for x, dims in ((input, dims_self), (other, dims_other)))

    def stretched(x: Tensor, own: list[int], beside: Tensor, theirs: list[int]) -> Tensor:
        """A contracted axis of size 1 is broadcast."""
        wanted = {a: beside.size_of(b) for a, b in zip(own, theirs) if x.dims[a] != beside.dims[b]}
        return op.Expand(x, [wanted.get(axis, 1) for axis in range(x.ndim)]) if wanted else x

    a, b = stretched(input, left, other, right), stretched(other, right, input, left)
    return contraction.tensordot(a, b, left, right)


@library.define(*native("inner"))
def inner(input: Tensor, other: Tensor) -> Tensor:
    if not input.ndim or not other.ndim:
        return op.Mul(*promote(input, other))
    require_same(input, other)
    require(
        op.equal(input.size_of(-1), other.size_of(-1)), "inner() the last dimension must match on both input tensors"
    )
    return contraction.tensordot(input, other, [input.ndim - 1], [other.ndim - 1])


@library.define(*native("linear"), wrap=memory.contiguous)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    require_same(input, weight, bias)
    if input.ndim == weight.ndim == 2 and input.dtype.kind == "f":
        return op.Gemm(input, weight, bias, transB=1)
    product = op.MatMul(input, weight.T)
    return product if bias is None else product + bias


def _equation_of(vm: Interpreter, args: Sequence[PyValue]) -> str:
    """Of `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def term(labels: PyValue) -> str:
        letters = ascii_letters.swapcase()
        return "".join("..." if label is ... else letters[label] for label in vm.constant(labels, "the subscripts"))

    return ",".join(map(term, args[1::2])) + (f"->{term(args[-1])}" if len(args) % 2 else "")


@library.define(torch.einsum)
def einsum(vm: Interpreter, *args: PyValue) -> PyValue:
    if isinstance(args[0], Array):
        equation, operands = _equation_of(vm, args), args[:-1:2]
    else:
        equation, operands = vm.constant(args[0], "the equation of `einsum`").replace(" ", ""), args[1:]
    if len(operands) == 1 and conversions.sequence_items(vm, operands[0]) is not None:
        operands = vm.known_items(operands[0], "the operands of `einsum`")
    xs = [conversions.to_tensor(vm, operand) for operand in operands]
    require_same(*xs)
    data = _contracted(xs, equation)
    if len(xs) == 1 and data.ndim >= _rank_without_repeats(xs[0], equation):  # nothing is summed, so it is a view
        return _rearranged(vm, vm.settle(vm.lift(operands[0])), equation, data)
    return memory.in_any_order(vm, data)


def _rank_without_repeats(x: Tensor, equation: str) -> int:
    labels = equation.partition("->")[0].replace("...", "")
    return x.ndim - len(labels) + len(set(labels))


def _rearranged(vm: Interpreter, input: PyValue, equation: str, data: Tensor) -> PyValue:
    left, _, output = equation.partition("->")
    if "..." not in equation and len(left) == len(output):
        return memory.permuted(vm, input, [left.index(label) for label in output])
    return memory.view(vm, input, lambda x: _contracted([x], equation))


def _contracted(xs: Sequence[Tensor], equation: str) -> Tensor:
    left, arrow, output = equation.partition("->")
    if not arrow or "..." not in left or "..." in output:
        return op.Einsum(xs, equation)
    whole = op.Einsum(xs, f"{left}->...{output}")  # torch sums over an ellipsis that the output lacks
    return op.ReduceSum(whole, range(whole.ndim - len(output)), 0)


@library.inline(*native("_grouped_mm"))
def _products_by_group(input: Any, mat2: Any, offs: Any = None, bias: None = None, out_dtype: Any = None) -> Any:
    """A mixture of experts' layer: `offs` has the end of each group's rows, or of its columns."""
    if bias is not None or out_dtype not in (None, input.dtype):
        raise RuntimeError("grouped_mm takes no bias, and its output has the dtype of its input")
    if (offs is None) != (input.dim() == 3 and mat2.dim() == 3):
        raise RuntimeError("Have to provide offsets if there is a 2d matrix, or no offset if both matrices are 3d")
    if offs is None:
        return torch.bmm(input, mat2)
    if input.dim() == 3:
        return _products_by_group(mat2.mT, input.mT, offs).mT
    parts, start = [], 0
    for group in range(len(offs)):
        end = int(offs[group])
        parts.append(input[start:end] @ mat2[group] if mat2.dim() == 3 else input[:, start:end] @ mat2[start:end])
        start = end
    if mat2.dim() == 2:
        return torch.stack(parts)
    return torch.cat([*parts, input.new_zeros(len(input) - start, mat2.shape[2])])
