"""Choosing elements by a condition or by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.convention import Index
from py2onnx.libraries.numpy.casting import strong
from py2onnx.libraries.numpy.defining import as_array, defines, flat
from py2onnx.libraries.numpy.operators import rounded
from py2onnx.ops import Tensor


@defines(np.where, wrap=as_array)
def where(condition: Tensor, x: Tensor | None = None, y: Tensor | None = None, /) -> Tensor | tuple[Tensor, ...]:
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise Raised(ValueError("either both or neither of x and y should be given"))
    return op.Where(condition, x, y)


@defines(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Tensor) -> tuple[Tensor, ...]:
    found = op.NonZero(a)
    return tuple(found[axis] for axis in range(a.ndim))


@defines(np.argwhere)
def _argwhere(a: Tensor) -> Tensor:
    return op.Transpose(op.NonZero(a)) if a.ndim else op.Transpose(op.NonZero(flat(a)))[:, :0]


@defines(np.flatnonzero)
def flatnonzero(a: Tensor) -> Tensor:
    return op.NonZero(flat(a))[0]


@defines(np.clip, np.ndarray.clip)
def clip(
    a: Tensor,
    a_min: Tensor | None = None,
    a_max: Tensor | None = None,
    out: None = None,
    *,
    min: Tensor | None = None,
    max: Tensor | None = None,
) -> Tensor:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a Python int may lie beyond the dtype's range
        low, high = (_within(bound, a.dtype) for bound in (low, high))
    return op.Clip(strong(a), low, high)


def _within(bound: Tensor | None, dtype: Any) -> Tensor | None:
    if bound is None or not bound.weak or bound.dtype.kind != "i" or dtype == np.int64:
        return bound
    limits = np.iinfo(dtype)
    return op.minimum(op.maximum(bound, limits.min), min(limits.max, op.INT64_MAX))


@defines(np.round, np.around, np.ndarray.round)
def _round(a: Tensor, decimals: Index = 0, out: None = None) -> Tensor:
    return rounded(a, decimals)
