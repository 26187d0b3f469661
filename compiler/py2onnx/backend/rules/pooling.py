"""Rules for pooling: wide padding, NaN and -inf."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, pad_spatially
from py2onnx.ops import Tensor


def _pads_fit(call: Call) -> bool:
    """The runtime refuses padding as wide as the window."""
    return all(pad < width for pad, width in zip(call.attributes["pads"], call.attributes["kernel_shape"] * 2))


def _max_pool(call: Call) -> list[Tensor] | Tensor | None:
    """The runtime skips NaN, and gives the least finite number for a window of -inf."""
    x = call[0]
    if not _pads_fit(call):
        return _max_pool_of_padded(call)
    if x.dtype.kind != "f":
        return None
    is_plain = len(call.types) == 1 and x.dtype == np.float32 and set(call.attributes["dilations"]) == {1}
    if is_plain and _is_rectified(x):
        # No mean is negative, so this adds 0 or NaN. Unlike a branch, it keeps the runtime's blocked layout.
        window = {key: call.attributes[key] for key in ("kernel_shape", "strides", "pads")}
        return call.native()[0] + op.HardSigmoid(op.AveragePool(x, **window, count_include_pad=1), -1.0, 0.0)
    return list(op.cond(op.AllModerate(x), call.native, lambda: _max_pool_of_any_floats(call)))


def _is_rectified(x: Tensor) -> bool:
    node = x.value.node
    if node is not None and node.op == "Clip":
        low = node.inputs[1]
        return low is not None and low.const is not None and bool(low.const >= 0)
    return node is not None and node.op == "Relu"


def _max_pool_of_any_floats(call: Call) -> list[Tensor]:
    x = call[0]
    ranks = op.Cast(x > -np.inf, x.dtype) + 2 * op.Cast(op.IsNaN(x), x.dtype)  # 0 for -inf, 1 for a number, 2 for NaN
    (pooled, *indices), (top, *first) = call.native(), call.on(ranks).native()
    is_number = op.Equal(top, 1)
    pooled = op.Where(top > 1, np.nan, op.Where(top < 1, -np.inf, pooled))
    return [pooled, *(op.Where(is_number, *pair) for pair in zip(indices, first))]


def _max_pool_of_padded(call: Call) -> list[Tensor]:
    x, pads = call[0], call.attributes["pads"]
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    pooled, *indices = call.on(pad_spatially(x, pads, lowest), pads=[0] * len(pads)).lowered()
    if indices:
        positions = op.Reshape(pad_spatially(op.Reshape(op.arange(x.size), x.shape), pads, 0), [-1])
        indices = [op.Gather(positions, indices[0])]
    return [pooled, *indices]


def _average_pool(call: Call) -> Tensor | None:
    if _pads_fit(call):
        return None
    x, pads = call[0], call.attributes["pads"]

    def pool(image: Tensor) -> Tensor:
        padded = pad_spatially(image, pads, 0)
        # The optimiser would merge a Pad that comes just before back into the pooling.
        return -call.on(-padded, pads=[0] * len(pads)).native()[0]

    return pool(x) if call.attributes["count_include_pad"] else pool(x) / pool(op.full(x.shape, 1, x.dtype))


def _global_max_pool(call: Call) -> Tensor:
    return op.ReduceMax(call[0], range(2, call[0].ndim))


RULES: dict[str, Rule] = {"AveragePool": _average_pool, "GlobalMaxPool": _global_max_pool, "MaxPool": _max_pool}
