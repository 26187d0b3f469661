"""Giving a value the dtype that it has on other paths, and failing the run where that would change it."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor
from py2onnx.ops.core import real_dtype


def fitted(data: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """`data` in `dtype`. A float may be rounded, and nothing else may change."""
    if data.dtype in (dtype, bool) or 0 in data.dims:
        return op.tensor(data, dtype)
    if data.is_complex or dtype.kind == "c":
        real, imag = (fitted(part(data), real_dtype(dtype)) for part in (op.Real, op.Imag))
        if dtype.kind == "c":
            return op.Complex(real, imag)
        is_real = ~op.ReduceMax(op.Imag(data).astype(bool), keepdims=0)
        op.check(is_real, TypeError, "a value is complex, but real on other inputs")
        return real
    data = Tensor(data.value)
    result = op.Cast(data, dtype)
    back = op.Cast(result, data.dtype)
    if data.dtype.kind == dtype.kind == "f":
        kept = op.equal(abs(back) < np.inf, abs(data) < np.inf) & op.equal(op.equal(back, 0), op.equal(data, 0))
    else:
        kept = op.equal(back, data) & op.equal(result < 0, data < 0)
    fits = op.ReduceMin(kept, keepdims=0) if kept.ndim else kept
    message = f"a value has another type than on other inputs, and does not fit in the {dtype} that it has there"
    if fits.const is not None and not fits.const:
        op.current().warn(f"the graph fails on inputs for which {message}")
        op.fail(OverflowError, message)
    else:
        op.check(fits, OverflowError, message)
    return result
