"""Which bin of a histogram each value belongs to."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.ordering import search
from py2onnx.ops import Tensor


def bin_of(values: Tensor, edges: Tensor) -> Tensor:
    """Counted from 1. The last bin includes its upper edge; what lies in no bin gets 0 or `len(edges)`.

    Arithmetic guesses the nearest edge, and a comparison with that edge decides. The guess never falls as the value
    rises, so if it is right for the edges themselves, it names one end of each value's bin. Otherwise we search.
    """
    values, edges = op.promote(op.StopGradient(values), op.StopGradient(edges))
    bins, real = edges.size_of(0) - 1, np.promote_types(edges.dtype, np.float32)
    first, last, most = op.Cast(edges[0], real), op.Cast(edges[-1], real), op.Cast(bins, real)
    scale = most / (last - first)
    origin = first - 0.5 / scale

    def nearest(x: Tensor) -> Tensor:
        place = op.Clip((op.Cast(x, real) - origin) * scale, 0.0, most)
        return op.Clip(op.Cast(place, np.int32), 0, op.Cast(bins, np.int32))  # NaN becomes any number

    def by_arithmetic() -> Tensor:
        edge = nearest(values)
        is_past = (values >= op.GatherElements(edges, edge, 0)) ^ op.equal(values, edges[-1])
        return op.Cast(edge + op.Cast(is_past, np.int32), np.int64)

    def by_search() -> Tensor:
        return search(edges, values, "right") - op.Cast(op.equal(values, edges[-1]), np.int64)

    misses = op.ReduceSum(op.Cast(~op.equal(nearest(edges), op.arange(bins + 1)), np.int64), [0], 0)
    return op.Reshape(op.cond(op.equal(misses, 0), by_arithmetic, by_search), values.shape)
