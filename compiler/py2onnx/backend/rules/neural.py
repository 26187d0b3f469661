"""Rules for normalisation."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, stored_array
from py2onnx.backend.rules.float64_layers import batch_normalization
from py2onnx.ops import Tensor


def _lrn(call: Call) -> Tensor:
    """The kernel keeps a running sum over the channels, so one large value spoils all those after it."""
    x, size = call[0], call.attributes["size"]
    alpha, beta, bias = (call.attributes[key] for key in ("alpha", "beta", "bias"))
    pads = [0] * (2 * x.ndim)
    pads[1], pads[x.ndim + 1] = (size - 1) // 2, size // 2
    squares = op.Pad(x * x, pads)
    windows = [squares[:, offset : offset - size + 1 or None] for offset in range(size)]
    return x * op.Pow(bias + alpha / size * sum(windows[1:], windows[0]), -beta)


def _batch_normalization(call: Call) -> Tensor | None:
    """The kernel multiplies by `scale / deviation` before it subtracts, so an infinite factor makes all of it NaN."""
    scale, variance = (stored_array(call[position]) for position in (1, 4))
    if scale is None or variance is None:
        return None
    is_regular = np.isfinite(scale).all() and (variance + call.attributes["epsilon"] > 0).all()
    return None if is_regular else batch_normalization(call)


RULES: dict[str, Rule] = {"BatchNormalization": _batch_normalization, "LRN": _lrn}
