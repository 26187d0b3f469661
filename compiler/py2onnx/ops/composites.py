"""Operators in terms of the simpler ones that define them: for gradients, and where there is no kernel."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor
from py2onnx.ops.interpolation import WEIGHTS
from py2onnx.ops.recurrent import unrolled

_Attributes = Mapping[str, Any]


def _batch_normalization(attributes: _Attributes, x: Tensor, *operands: Tensor) -> list[Tensor]:
    scale, bias, mean, variance = (op.Unsqueeze(operand, range(1, x.ndim - 1)) for operand in operands)
    return [(x - mean) * (scale / op.Sqrt(variance + attributes["epsilon"])) + bias]


def _layer_normalization(attributes: _Attributes, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> list[Tensor]:
    axes = range(attributes["axis"], x.ndim)
    centred = x - op.ReduceMean(x, axes)
    y = centred * op.Reciprocal(op.Sqrt(op.ReduceMean(centred * centred, axes) + attributes["epsilon"])) * scale
    return [y if bias is None else y + bias]


def _lrn(attributes: _Attributes, x: Tensor) -> list[Tensor]:
    size, squares = attributes["size"], x * x
    total = squares
    for shift in range(-((size - 1) // 2), size // 2 + 1):
        if shift:
            pads = [0] * (2 * x.ndim)
            pads[x.ndim + 1 if shift > 0 else 1] = abs(shift)
            padded = op.Pad(squares, pads)
            total = total + (padded[:, shift:] if shift > 0 else padded[:, :shift])
    return [x * op.Pow(attributes["bias"] + attributes["alpha"] / size * total, -attributes["beta"])]


def _grid_sample(attributes: _Attributes, x: Tensor, grid: Tensor) -> list[Tensor]:
    """A weighted sum of the elements around each point. The grid lists its coordinates from the last axis on."""
    (batch, channels, *sizes), points = x.shape, grid.shape[1:-1]
    flat, count = op.Reshape(x, [batch, channels, math.prod(sizes)]), math.prod(points)
    grid = op.Reshape(grid, [batch, 1, count, len(sizes)])
    taps = [_taps(attributes, grid[..., -1 - axis], op.tensor(size)) for axis, size in enumerate(sizes)]
    terms = []
    for corner in itertools.product(*taps):
        position: Any = 0
        for (index, _, _), size in zip(corner, sizes):
            position = position * size + index
        picked = op.GatherElements(flat, op.Expand(position, [batch, channels, count]), 2)
        is_read = functools.reduce(op.And, (is_inside for _, _, is_inside in corner))
        terms.append(op.Where(is_read, picked, 0.0) * math.prod(weight for _, weight, _ in corner))
    return [op.Reshape(sum(terms[1:], terms[0]), [batch, channels, *points])]


def _taps(attributes: _Attributes, coordinate: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Along one axis, the indices that a point reads, with their weights, and whether they count."""
    padding, length = attributes["padding_mode"], op.Cast(size, coordinate.dtype)
    margin = 0.0 if attributes["align_corners"] else 0.5
    span = length - (1 - 2 * margin)
    at = (coordinate + 1) / 2 * span - margin
    at = op.Where(abs(at) < math.inf, at, -4.0 if padding == "zeros" else 0.0)  # outside, or the first pixel

    def inside(index: Tensor) -> Tensor:
        if padding == "reflection":
            period = op.Max(2 * span, 1.0)
            phase = op.Mod(index + margin, period)
            index = op.Min(phase, period - phase) - margin
        return op.Cast(op.Clip(index, 0.0, length - 1), np.int64)

    base = op.Round(at) if attributes["mode"] == "nearest" else op.Floor(at)
    weights = WEIGHTS[attributes["mode"]](at - base)
    indices = [base + (offset - (len(weights) - 1) // 2) for offset in range(len(weights))]
    counts = [(i >= 0) & (i < length) if padding == "zeros" else op.tensor(True) for i in indices]
    return list(zip(map(inside, indices), weights, counts))


DEFINITIONS: dict[str, Callable[..., Sequence[Tensor]]] = {
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "LRN": _lrn,
    "GridSample": _grid_sample,
    "LSTM": lambda *operands: unrolled("LSTM", *operands),
    "GRU": lambda *operands: unrolled("GRU", *operands),
    "RNN": lambda *operands: unrolled("RNN", *operands),
}
