"""Matrix and tensor products."""

from __future__ import annotations

from typing import Any

import chainer.functions as F
import numpy as np
from chainer.functions.math import einsum as chainer_einsum

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import contraction
from py2onnx.kernels.axes import as_matrix
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue


@library.define(F.linear)
def linear(x: Tensor, W: Tensor, b: Tensor | None = None, n_batch_axes: int = 1) -> Tensor:
    if n_batch_axes <= 0:
        raise Raised(ValueError("n_batch_axes should be greater than 0."))
    expect.floats(x, b)
    expect.floats(W)
    expect.rank(W, 2)
    expect.that(x.ndim >= max(n_batch_axes, 2), "an input with a batch axis", f"rank {x.ndim}")
    if b is not None:
        expect.shape(b, W.shape[:1])
    if x.ndim == n_batch_axes + 1:
        op.force(x.dims[-1], W.dims[1])
    rows = x if x.ndim == 2 and n_batch_axes == 1 else as_matrix(x, n_batch_axes)
    y = op.Gemm(rows, W, b, transB=1).astype(x.dtype)
    return y if n_batch_axes == 1 else op.Reshape(y, (*x.shape[:n_batch_axes], W.size_of(0)))


def _swapped(x: Tensor, swap: bool) -> Tensor:
    return op.Transpose(x, [*range(x.ndim - 2), -1, -2]) if swap and x.ndim > 1 else x


@library.define(F.matmul)
def matmul(a: Tensor, b: Tensor, transa: bool = False, transb: bool = False) -> Tensor:
    expect.floats(a)
    expect.floats(b)
    if a.ndim == b.ndim == 2 and (transa or transb):
        return op.Gemm(a, b, transA=transa, transB=transb)
    return op.MatMul(_swapped(a, transa), _swapped(b, transb))


@library.define(F.batch_matmul)
def batch_matmul(a: Tensor, b: Tensor, transa: bool = False, transb: bool = False) -> Tensor:
    for x in (a, b):
        expect.that(x.dtype == np.float32 and x.ndim in (2, 3), "float32 arrays of rank 2 or 3", x.value.type)
    a, b = (x if x.ndim == 3 else x[:, :, None] for x in (a, b))
    return matmul(a, b, transa, transb)


@library.define(F.einsum)
def einsum(vm: Interpreter, *operands: PyValue) -> Tensor:
    xs = [conversions.to_tensor(vm, operand) for operand in operands if isinstance(operand, Array)]
    spelling = tuple(None if isinstance(operand, Array) else operand for operand in operands)
    terms, output, _ = vm.call_now(chainer_einsum._parse_einsum_input, [spelling])
    sizes: dict[str, int | Tensor] = {}
    for term, x in zip(terms.split(","), xs, strict=True):
        expect.floats(x)
        front, ellipsis, back = term.partition("@")
        expect.that(x.ndim >= len(front + back), "an axis for each subscript", f"rank {x.ndim}")
        for axis, letter in (*enumerate(front), *enumerate(back, -len(back))):  # unlike NumPy's, it never broadcasts
            expect.size(x, axis, sizes.setdefault(letter, x.size_of(axis)))
    return op.Einsum(xs, f"{terms}->{output}".replace("@", "..."))


@library.define(F.tensordot)
def tensordot(a: Tensor, b: Tensor, axes: int | tuple[Any, Any] = 2) -> Tensor:
    expect.floats(a)
    expect.floats(b)
    left, right = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    left, right = op.normalize_axes(left, a.ndim), op.normalize_axes(right, b.ndim)
    if len(left) != len(right):
        raise Raised(ValueError("axes count mismatch"))
    for i, j in zip(left, right, strict=True):
        expect.size(a, i, b.size_of(j))
    return contraction.tensordot(a, b, left, right)


@library.define(F.bilinear)
def bilinear(
    e1: Tensor, e2: Tensor, W: Tensor, V1: Tensor | None = None, V2: Tensor | None = None, b: Tensor | None = None
) -> Tensor:
    if len({V1 is None, V2 is None, b is None}) > 1:
        raise Raised(ValueError("All coefficients and bias for bilinear() must be None, if at least one of them is."))
    expect.floats(e1, e2, W, V1, V2, b)
    expect.rank(W, 3)
    e1, e2 = as_matrix(e1), as_matrix(e2)
    expect.size(e2, 0, e1.size_of(0))
    partial = op.Reshape(op.MatMul(e1, as_matrix(W)), (e1.size_of(0), *W.shape[1:]))
    y = op.Squeeze(op.MatMul(e2[:, None], partial), [1])
    return y if V1 is None or V2 is None or b is None else op.Gemm(e1, V1, op.Gemm(e2, V2, y)) + b
