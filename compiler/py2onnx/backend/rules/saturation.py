"""The runtime's `Tanh` and `Sigmoid` are approximations with a small absolute error, which shows near their limits."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules.call import Call, Rule, in_float64
from py2onnx.ops import Tensor


def _tanh(call: Call) -> Tensor | None:
    """In float32 it reaches 1 too early, and then passes it."""
    if call.dtype != np.float32:
        return None
    if Exposure.DIGITS in call.exposure:
        return in_float64(call)
    return op.Clip(call.native()[0], -1.0, 1.0) if Exposure.RANGE in call.exposure else None


def _sigmoid(call: Call) -> Tensor | None:
    """It is 0 from -18 on, or from -37 in float64."""
    if call.exposure & (Exposure.DIGITS | Exposure.RANGE):
        return op.Reciprocal(op.Exp(-call[0]) + 1)
    return None


def _exponential_unit(call: Call) -> Tensor | None:
    """It subtracts 1 from the exponential, which leaves nothing of a small input."""
    return in_float64(call) if Exposure.DIGITS in call.exposure else None


RULES: dict[str, Rule] = {"Elu": _exponential_unit, "Selu": _exponential_unit, "Sigmoid": _sigmoid, "Tanh": _tanh}
