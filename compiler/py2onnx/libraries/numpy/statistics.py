"""Order statistics, weighted means, covariances and histograms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, quietly
from py2onnx.kernels import elementary
from py2onnx.kernels.axes import every, flat, moved
from py2onnx.kernels.ordering import ordered, tally
from py2onnx.libraries.convention import Index
from py2onnx.libraries.numpy import casting
from py2onnx.libraries.numpy.casting import DType, inexact
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import in_any_order, library
from py2onnx.libraries.numpy.reductions import Axes, axes_of, total
from py2onnx.ops import Tensor

# Hyndman and Fan's alpha and beta, for the quantile methods that interpolate.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_PICKING = {"lower": op.Floor, "higher": op.Ceil, "nearest": op.Round}


class _Sample:
    """The elements along some axes, sorted along a last one."""

    def __init__(self, x: Tensor, axis: Axes, skip_nan: bool) -> None:
        self.axes = axes_of(x, tuple(axis) if isinstance(axis, list) else axis)
        kept = [each for each in range(x.ndim) if each not in self.axes]
        length = math.prod(map(x.size_of, self.axes))
        rows = op.Reshape(op.Transpose(x, kept + self.axes), [*map(x.size_of, kept), length])
        nans = elementary.is_nan(rows)
        self.count = total(~nans, -1, keepdims=True) if skip_nan else op.tensor(length)
        self.spoilt = op.tensor(False) if skip_nan or x.dtype.kind != "f" else op.ReduceMax(nans, [-1])
        # One more at the end is what an empty sample gives.
        self.values = op.Pad(ordered(rows)[0], [0] * (2 * rows.ndim - 1) + [1], np.nan if x.dtype.kind == "f" else 0)

    def at(self, ranks: Tensor) -> Tensor:
        ranks = op.Max(op.Min(op.Cast(ranks, np.int64), self.count - 1), 0)
        picked = op.GatherElements(self.values, op.Expand(ranks, [*self.values.shape[:-1], 1]), -1)
        return op.Where(self.spoilt, np.nan, picked) if picked.dtype.kind == "f" else picked


def _median(target: Any, skip_nan: bool) -> Callable[..., Tensor]:
    @library.define(target)
    def median(
        a: Tensor, axis: Axes = None, out: None = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Tensor:
        sample = _Sample(inexact(a), axis, skip_nan)
        low, high = sample.at((sample.count - 1) // 2), sample.at(sample.count // 2)
        middle = op.Where(op.equal(low, high), low, (low + high) / 2)
        return op.Unsqueeze(op.Squeeze(middle, [-1]), sample.axes if keepdims else [])

    return median


median, _nanmedian = _median(np.median, False), _median(np.nanmedian, True)


def _quantile_dtype(target: Any, a: Tensor, q: Tensor, method: str) -> DType:
    """NumPy's rule has changed between versions, so it is asked."""
    level = q.dtype.type(0).item() if q.weak else np.zeros((1,) * q.ndim, q.dtype)
    try:
        with quietly():
            return np.asarray(target(np.ones(2, a.dtype), level, method=method)).dtype
    except (TypeError, ValueError) as error:
        raise Raised(error) from None


def _interpolated(sample: _Sample, levels: Tensor, method: str) -> Tensor:
    position = levels * (sample.count - 1)
    if method in _PICKING:
        return sample.at(_PICKING[method](position))
    if method == "inverted_cdf":
        return sample.at(op.Ceil(levels * sample.count - 1))
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = levels * sample.count + (alpha + levels * (1 - alpha - beta)) - 1
    below = op.Floor(position)
    share = op.Ceil(position - below) / 2 if method == "midpoint" else position - below
    low, high = sample.at(below), sample.at(below + 1)
    return op.Where(share >= 0.5, high - (high - low) * (1 - share), low + (high - low) * share)


def _quantile(target: Any, whole: int, skip_nan: bool) -> Callable[..., Tensor]:
    @library.define(target, wrap=in_any_order)
    def quantile(
        a: Tensor,
        q: Tensor,
        axis: Axes = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        only(method, "method", "linear", "midpoint", "inverted_cdf", *_PICKING, *_PLOTTING_POSITIONS)
        dtype = _quantile_dtype(target, a, q, method)
        op.check(every((q >= 0) & (q <= whole)), ValueError, f"quantiles must be in the range [0, {whole}]")
        sample = _Sample(op.Cast(a, dtype), axis, skip_nan)
        if not skip_nan:
            op.check(sample.count > 0, IndexError, "an empty array has no quantiles")
        found = op.Cast(_interpolated(sample, op.Cast(flat(q), np.float64) / whole, method), dtype)
        result = op.Reshape(moved(found, -1, 0), [*q.shape, *found.shape[:-1]])
        return op.Unsqueeze(result, [q.ndim + each for each in sample.axes] if keepdims else [])

    return quantile


_quantile(np.quantile, 1, False)
_quantile(np.percentile, 100, False)
_quantile(np.nanquantile, 1, True)
_quantile(np.nanpercentile, 100, True)


@library.inline(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    if weights is None:
        result = a.mean(axis, keepdims=keepdims)
        scale = result.dtype.type(a.size / np.size(result))
    else:
        weights = np.asarray(weights)
        if weights.ndim != a.ndim:
            if weights.ndim != 1 or axis is None or len(weights) != a.shape[axis]:
                raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
            weights = weights.reshape([len(weights) if each == axis % a.ndim else 1 for each in range(a.ndim)])
        elif weights.shape != a.shape:
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        dtype = np.result_type(a, weights) if a.dtype.kind in "fc" else np.result_type(a, weights, np.float64)
        scale = weights.sum(axis, dtype, keepdims=keepdims)
        if np.any(scale == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / scale
    return (result, scale + np.zeros_like(result)) if returned else result


def _variables(data: Any, rowvar: bool) -> Any:
    data = np.asarray(data)
    if data.ndim > 2:
        raise ValueError("the data has more than 2 dimensions")
    return np.atleast_2d(data if rowvar else data.T)


@library.inline(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    data = _variables(m, rowvar) if y is None else np.concatenate([_variables(m, rowvar), _variables(y, rowvar)])
    data = data.astype(np.float64 if dtype is None else dtype)
    ddof = (0 if bias else 1) if ddof is None else ddof
    if fweights is None and aweights is None:
        centred = weighted = data - data.mean(axis=1, keepdims=True)
        freedom = data.shape[1] - ddof
    else:
        reliability = 1.0 if aweights is None else np.asarray(aweights, float)
        weights: Any = reliability * (1.0 if fweights is None else np.asarray(fweights, float))
        if np.any(weights < 0):
            raise ValueError("weights cannot be negative")
        centred = data - np.average(data, 1, weights, keepdims=True)
        weighted, freedom = centred * weights, weights.sum() - ddof * (weights * reliability).sum() / weights.sum()
    result = (centred @ weighted.T / np.maximum(freedom, 0)).astype(centred.dtype)
    return result.squeeze()


@library.inline(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = np.cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(np.diag(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)


@library.define(np.bincount)
def _bincount(x: Tensor, /, weights: Tensor | None = None, minlength: Index = 0) -> Tensor:
    if x.ndim != 1:
        raise Raised(ValueError("bincount takes a 1-D array"))
    x = casting.indices(x)
    op.check(every(x >= 0) & (op.tensor(minlength) >= 0), ValueError, "bincount takes no negative numbers")
    if weights is not None:
        op.check(op.equal(weights.size, x.size), ValueError, "The weights and list don't have the same length.")
    length = op.Max(op.ReduceMax(x, keepdims=0) + 1, minlength)
    return tally(x, length, None if weights is None else op.Cast(weights, np.float64))
