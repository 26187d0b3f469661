"""The dot products of a vector with every window of another, as one product of matrices."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ops import Operand, Tensor

_BLOCK = 32  # taps
_FEWEST_TAPS, _FEWEST_WINDOWS = 48, 16
_MOST_ELEMENTS = 1 << 24


def is_finite(x: Tensor) -> Tensor:
    """Whether zeros can pad what `x` is multiplied by. It may be false for huge numbers too."""
    return op.ReduceSum(abs(x), keepdims=0) < float("inf") if x.dtype.kind in "fc" else op.tensor(True)


def blocks_pay(taps: Operand, count: Operand) -> Tensor:
    is_long = op.And(op.tensor(taps) >= _FEWEST_TAPS, op.tensor(count) >= _FEWEST_WINDOWS)
    return op.And(is_long, op.tensor(count) <= op.Div(_MOST_ELEMENTS, op.Div(taps, _BLOCK) + _BLOCK))


def products_by_blocks(x: Tensor, taps: Tensor, count: Tensor) -> Tensor:
    """`x[k : k + len(taps)] @ taps` for each `k` below `count`, of finite numbers. Zeros follow `x`.

    Cut into rows, the two give the products of each tap of a row with each later element. A lag is a diagonal of those.
    """
    rows, reach = op.Div(taps.size_of(0) + _BLOCK - 1, _BLOCK), op.Div(count + 2 * _BLOCK - 2, _BLOCK)

    def in_rows(vector: Tensor, length: Tensor) -> Tensor:
        kept = vector[: length * _BLOCK]
        return op.Reshape(op.Pad(kept, [0, length * _BLOCK - kept.size_of(0)]), [length, _BLOCK])

    width = reach * _BLOCK
    windows = op.Gather(in_rows(x, rows + reach), op.Unsqueeze(op.arange(rows), [1]) + op.arange(reach))
    products = op.MatMul(in_rows(taps, rows).T, op.Reshape(windows, [rows, width]))
    skewed = op.Reshape(op.Pad(op.Reshape(products, [-1]), [0, _BLOCK]), [_BLOCK, width + 1])
    return op.Reshape(op.ReduceSum(skewed, [0], 0)[:count], [count])
