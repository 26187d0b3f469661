"""The sign bit of floats. No operator reads that of a NaN, so the run fails where the result depends on it."""

from __future__ import annotations

import numpy as np

import py2onnx.ops as op
from py2onnx.ops.core import Tensor


def is_negative(x: Tensor) -> Tensor:
    """True for -0.0 as well, and false for a NaN of run time."""
    return x + 1 / x < 0 if x.const is None else op.tensor(np.signbit(x.const))


def sign_bit(x: Tensor) -> Tensor:
    if x.const is None:
        _require_none(op.IsNaN(x))
    return is_negative(x)


def copy_sign(x: Tensor, sign: Tensor) -> Tensor:
    if sign.const is None:
        _require_none(op.IsNaN(sign) & ~op.IsNaN(x))
    return signed_like(x, sign)


def signed_like(x: Tensor, sign: Tensor) -> Tensor:
    """`copy_sign`, for an `x` that is NaN wherever `sign` is."""
    return op.Abs(x) * (1 - 2 * op.Cast(is_negative(sign), x.dtype))


def _require_none(unreadable: Tensor) -> None:
    op.check(~op.ReduceMax(unreadable, keepdims=0), ValueError, "a graph cannot read the sign of a NaN")
