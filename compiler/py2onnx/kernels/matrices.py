"""Small things about batches of matrices, which are the last two axes, and functions made of products alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.kernels.axes import diagonals, moved
from py2onnx.ops import Tensor

_TAYLOR_TERMS = 18  # for a matrix of norm 1, the next term is below float64's precision


def in_float64(x: Tensor) -> Tensor:
    """An operand as the kernels of linear algebra take it."""
    if x.dtype.kind == "c":
        raise Refusal("this function is not supported on complex numbers")
    return op.Cast(x, np.float64)


def transposed(a: Tensor) -> Tensor:
    return moved(a, -1, -2)


def shaped(x: Tensor, like: Tensor, height: int | Tensor, width: int | Tensor) -> Tensor:
    """`x`, with sizes that a loop or a branch has lost: the batch of `like`, then `height` and `width`."""
    return op.Reshape(x, [*like.shape[:-2], height, width])


def identity(height: int | Tensor, width: int | Tensor, dtype: Any = np.float64) -> Tensor:
    return op.Cast(op.equal(diagonals(height, width), 0), dtype)


def identity_like(a: Tensor) -> Tensor:
    return op.Expand(identity(a.size_of(-2), a.size_of(-1), a.dtype), a.shape)


def diagonal(a: Tensor) -> Tensor:
    height, width = a.shape[-2:]
    places = op.arange(op.known(op.minimum(height, width))) * (width + 1)
    return op.Gather(op.Reshape(a, [*a.shape[:-2], height * width]), places, -1)


def triangle(a: Tensor, lower: bool, unit: bool = False) -> Tensor:
    """One triangle of `a`. With `unit`, the diagonal is taken for ones."""
    part = op.Trilu(a, int(unit) * (-1 if lower else 1), upper=int(not lower))
    return part + identity_like(a) if unit else part


def mirrored(a: Tensor, lower: bool = True) -> Tensor:
    """The symmetric matrix that has one triangle of `a`."""
    offsets = diagonals(a.size_of(-2), a.size_of(-1))
    return op.Reshape(op.Where(offsets <= 0 if lower else offsets >= 0, a, transposed(a)), a.shape)


def hermitian(a: Tensor, lower: bool = True) -> Tensor:
    """The Hermitian matrix that has one triangle of `a`."""
    imaginary = op.Trilu(op.Imag(a), -1 if lower else 1, upper=int(not lower))
    return op.Complex(mirrored(op.Real(a), lower), imaginary - transposed(imaginary))


def real_form(a: Tensor) -> Tensor:
    """Each complex element as a block of 2 by 2. Sums, products and inverses of these stand for those of `a`."""
    *batch, height, width = a.shape
    x, y = (op.Unsqueeze(op.Cast(part, np.float64), [-3, -1]) for part in (op.Real(a), op.Imag(a)))
    blocks = op.Concat([op.Concat([x, -y], -1), op.Concat([y, x], -1)], -3)
    return op.Reshape(blocks, [*batch, 2 * height, 2 * width])


def from_real_form(a: Tensor) -> Tensor:
    return op.Complex(a[..., ::2, ::2], a[..., 1::2, ::2])


def power(a: Tensor, exponent: int | Tensor) -> Tensor:
    """By repeated squaring. `exponent` is not negative."""

    def step(_: Tensor, result: Tensor, square: Tensor, rest: Tensor) -> Any:
        result = op.Where(op.equal(rest % 2, 1), result @ square, result)
        return rest > 1, [op.Reshape(result, a.shape), op.Reshape(square @ square, a.shape), rest // 2], []

    return op.tensor(op.loop(None, op.greater(exponent, 0), [identity_like(a), a, exponent], step)[0][0])


def exponential(a: Tensor) -> Tensor:
    """Taylor's series for `a / 2**k`, squared `k` times."""
    norm = op.ReduceMax(op.ReduceL1(op.StopGradient(a), [-1]), [-2])
    halvings = op.Where((norm > 1) & (norm < np.inf), op.Ceil(op.Log(norm) / np.log(2)), 0.0)
    small, one = a * op.Pow(0.5, halvings), identity_like(a)

    def term(index: Tensor, total: Tensor) -> Any:
        return None, [op.Reshape(one + small @ total / op.Cast(_TAYLOR_TERMS - index, a.dtype), a.shape)], []

    def square(index: Tensor, total: Tensor) -> Any:
        return None, [op.Reshape(op.Where(op.Cast(index, a.dtype) < halvings, total @ total, total), a.shape)], []

    [total], _ = op.loop(_TAYLOR_TERMS, None, [one], term)
    most = op.Cast(op.Max(op.ReduceMax(halvings, keepdims=0), 0.0), np.int64)
    return op.tensor(op.loop(most, None, [total], square)[0][0])
