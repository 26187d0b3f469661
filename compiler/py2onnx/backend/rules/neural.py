"""Rules for pooling, normalisation and the recurrent operators."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, is_positive, pad_spatially
from py2onnx.ops import Tensor


def _pads_fit(call: Call) -> bool:
    """The runtime refuses padding as wide as the window."""
    return all(pad < width for pad, width in zip(call.attributes["pads"], call.attributes["kernel_shape"] * 2))


def _max_pool(call: Call) -> list[Tensor] | None:
    if _pads_fit(call):
        return None
    x, pads = call[0], call.attributes["pads"]
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    pooled, *indices = call.on(pad_spatially(x, pads, lowest), pads=[0] * len(pads)).native()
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


def _global_max_pool(call: Call) -> Tensor | None:
    return None if call.dtype in (np.float32, np.float16) else op.ReduceMax(call[0], range(2, call[0].ndim))


def _lrn(call: Call) -> Tensor | None:
    """The kernel takes only float32 images, and an odd size."""
    x, size = call[0], call.attributes["size"]
    alpha, beta, bias = (call.attributes[key] for key in ("alpha", "beta", "bias"))
    if x.ndim == 4 and size % 2 and x.dtype != np.float64 and alpha > 0 and beta > 0:
        return None
    pads = [0] * (2 * x.ndim)
    pads[1], pads[x.ndim + 1] = (size - 1) // 2, size // 2
    squares = op.Pad(x * x, pads)
    windows = [squares[:, offset : offset - size + 1 or None] for offset in range(size)]
    return x * op.Pow(bias + alpha / size * sum(windows[1:], windows[0]), -beta)


def _recurrent(call: Call) -> list[Tensor]:
    """An empty batch or no steps abort the process, and a row of length 0 loses its initial state."""
    x, lengths = call[0], call.get(4)
    initial = [call.get(position) for position in range(5, 4 + len(call.types))]

    def run() -> list[Tensor]:
        if lengths is None:
            return call.native()
        y, *final = call.on(*map(call.get, range(4)), op.Cast(lengths, np.int32)).native()
        unused = op.Equal(lengths, 0)[:, None]
        return [y, *(last if first is None else op.Where(unused, first, last) for first, last in zip(initial, final))]

    def skip() -> list[Tensor]:
        state = [call[2].size_of(0), x.size_of(1), call[2].size_of(2)]
        final = [op.full(state, 0, x.dtype) if first is None else first for first in initial]
        return [op.full([x.size_of(0), *state], 0, x.dtype), *final]

    if is_positive(*x.dims[:2]):
        return run()
    return list(op.cond(op.equal(op.multiply(x.size_of(0), x.size_of(1)), 0), skip, run))


RULES: dict[str, Rule] = {
    "AveragePool": _average_pool,
    "GRU": _recurrent,
    "GlobalMaxPool": _global_max_pool,
    "LRN": _lrn,
    "LSTM": _recurrent,
    "MaxPool": _max_pool,
    "RNN": _recurrent,
}
