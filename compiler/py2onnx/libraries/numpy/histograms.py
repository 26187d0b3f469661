"""Histograms, in plain NumPy."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.binning import bin_of
from py2onnx.kernels.ordering import tally
from py2onnx.libraries.numpy.defining import known, refuse
from py2onnx.libraries.numpy.library import library
from py2onnx.ops import Tensor


def _edges(data: Any, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        refuse("a histogram's bins cannot be estimated in a graph", "give their number or their edges")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if limits is None:
        limits = (data.min(), data.max()) if data.size else (data.dtype.type(0), data.dtype.type(1))
    low, high = limits
    if bins < 1 or not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError("a histogram needs at least one bin, and a finite, ordered range")
    margin = 0.5 if low == high else 0.0
    dtype = np.result_type(low, high, data, 0.5)
    return np.linspace(low - margin, high + margin, bins + 1, dtype=dtype)


def _is_several(bins: Any) -> bool:
    return np.iterable(bins)


def _bin_of(data: Any, edges: Any) -> Any:
    """Counted from 1: 0 is below the first edge, and `len(edges)` above the last, which the last bin includes."""
    return np.searchsorted(edges, data, side="right") - (data == edges[-1])


@library.define(_bin_of, on_known="call")
def _bin_at_run_time(data: Tensor, edges: Tensor) -> Tensor:
    return bin_of(data, edges)


def _counts(data: Any, edges: Any, weights: Any) -> Any:
    return np.bincount(_bin_of(data, edges), weights, len(edges) + 1)[1:-1]


@library.define(_counts, on_known="call")
def _counts_at_run_time(data: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
    """Without the two passes in which `bincount` finds the range of its positions."""
    weights = None if weights is None else op.Cast(weights, np.float64)
    return tally(bin_of(data, edges), edges.size_of(0) + 1, weights)[1:-1]


def _distinct_edges(data: Any, bins: Any, limits: Any) -> Any:
    edges = _edges(data, bins, limits)
    if not np.ndim(bins) and np.any(edges[:-1] >= edges[1:]):
        raise ValueError("Too many bins for data range")
    return edges


@library.inline(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    return _distinct_edges(np.ravel(a), bins, range)


@library.inline(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    data = np.ravel(a)
    edges = _distinct_edges(data, bins, range)
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    weights = None if weights is None else np.ravel(weights)
    counts = _counts(data, edges, weights)
    counts = counts if weights is None else counts.astype(weights.dtype)
    return (counts / np.diff(edges).astype(float) / counts.sum() if density else counts), edges


@library.inline(np.histogramdd)
def _histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    columns = sample.T if isinstance(sample, np.ndarray) else sample
    columns = np.atleast_2d(np.asarray(columns))
    edges, position, shape = [], np.zeros(columns.shape[1], int), []
    for axis in builtins.range(known(len(columns), "the rank of the histogram")):
        count = bins[axis] if _is_several(bins) else bins
        limits = None if range is None else range[axis]
        edges.append(_edges(columns[axis] if limits is None else np.zeros(0), count, limits))
        shape.append(len(edges[-1]) + 1)
        position = position * shape[-1] + _bin_of(columns[axis], edges[-1])
    counts = np.bincount(position, weights, np.prod(shape)).astype(float).reshape(shape)[(slice(1, -1),) * len(shape)]
    if density:
        counts = counts / counts.sum()
        for axis, line in enumerate(edges):
            counts = counts / np.diff(line).reshape([-1] + [1] * (len(shape) - axis - 1))
    return counts, edges


@library.inline(np.histogram2d)
def _histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if _is_several(bins) and known(len(bins) != 2, "whether `bins` is a pair"):
        bins = [bins, bins]
    counts, edges = np.histogramdd([x, y], bins, range, density, weights)
    return counts, edges[0], edges[1]
