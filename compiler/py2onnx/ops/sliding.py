"""The dot products of a vector with every window of another, as one product of matrices."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ops import Operand, Tensor

_BLOCK = 32  # taps
_BAND = 16  # windows
_MANY_TAPS = 48
_FEWEST_WINDOWS, _FEWEST_SHORT_WINDOWS = 16, 512
_MOST_ELEMENTS = 1 << 24


def is_finite(x: Tensor) -> Tensor:
    """Whether zeros can pad what `x` is multiplied by. It may be false for huge numbers too."""
    return op.ReduceSum(abs(x), keepdims=0) < float("inf") if x.dtype.kind in "fc" else op.tensor(True)


def suit_blocks(x: Tensor, taps: Tensor, count: Operand, even_few_taps: bool = True) -> Tensor:
    """Whether `products_by_blocks` is right for these, and quicker than taking the windows one by one."""
    length, count = op.tensor(taps.size_of(0)), op.tensor(count)
    is_long = op.And(length >= _MANY_TAPS, count >= _FEWEST_WINDOWS)
    is_long = op.Or(is_long, even_few_taps and count >= _FEWEST_SHORT_WINDOWS)
    pays = op.And(is_long, count <= op.Div(_MOST_ELEMENTS, op.Div(length, _BLOCK) + _BLOCK))
    return op.tensor(op.cond(pays, lambda: op.And(is_finite(x), is_finite(taps)), lambda: False))


def products_by_blocks(x: Tensor, taps: Tensor, count: Tensor) -> Tensor:
    """`x[k : k + len(taps)] @ taps` for each `k` below `count`, of finite numbers. Zeros follow `x`."""
    is_long = op.tensor(taps.size_of(0)) >= _MANY_TAPS
    products = op.cond(is_long, lambda: _by_diagonals(x, taps, count), lambda: _by_a_band(x, taps, count))
    return op.Reshape(products[:count], [count])


def _by_diagonals(x: Tensor, taps: Tensor, count: Tensor) -> Tensor:
    """Cut into rows, the two give the product of each tap of a row with each later element. A lag is a diagonal."""
    rows = op.Div(taps.size_of(0) + _BLOCK - 1, _BLOCK)
    windows = _windows(x, rows, count + _BLOCK - 1, _BLOCK)
    products = op.MatMul(_in_rows(taps, rows, _BLOCK).T, windows)
    skewed = op.Reshape(op.Pad(op.Reshape(products, [-1]), [0, _BLOCK]), [_BLOCK, windows.size_of(1) + 1])
    return op.ReduceSum(skewed, [0], 0)


def _by_a_band(x: Tensor, taps: Tensor, count: Tensor) -> Tensor:
    """Each column of the band has the taps one row further down."""
    windows = _windows(x, op.Div(count + _BAND - 1, _BAND), op.tensor(taps.size_of(0) + _BAND - 1), _BAND)
    height = windows.size_of(1)
    band = op.Gather(op.Pad(taps, [_BAND, height]), op.Unsqueeze(op.arange(height) + _BAND, [1]) - op.arange(_BAND))
    return op.Reshape(op.MatMul(windows, band), [-1])


def _windows(x: Tensor, count: Tensor, width: Tensor, step: int) -> Tensor:
    """Of at least that `width`. They are copied a `step` at a time."""
    steps = op.Div(width + step - 1, step)
    picked = op.Gather(_in_rows(x, count + steps, step), op.Unsqueeze(op.arange(count), [1]) + op.arange(steps))
    return op.Reshape(picked, [count, steps * step])


def _in_rows(vector: Tensor, count: Tensor, width: int) -> Tensor:
    kept = vector[: count * width]
    return op.Reshape(op.Pad(kept, [0, count * width - kept.size_of(0)]), [count, width])
