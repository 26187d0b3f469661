"""Order statistics, histograms, and sums that approximate derivatives and integrals."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elementary, ordering, scans
from py2onnx.kernels.axes import at, flat, moved
from py2onnx.libraries.convention import Index
from py2onnx.libraries.numpy.defining import known
from py2onnx.libraries.torch import dtypes, records
from py2onnx.libraries.torch.arguments import along, like, require
from py2onnx.libraries.torch.functions.arithmetic import lerp
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor


def _ranked(name: str, input: Tensor, dim: int, keepdim: bool, rank: op.Operand) -> tuple[Tensor, ...]:
    """The element that is at `rank` once sorted, and its index. `rank` has size 1 along `dim`, if it has axes."""
    x, axis = along(input, dim)
    require(op.greater(x.size_of(axis), 0), f"{name}(): Expected reduction dim to have non-zero size", IndexError)
    place = op.Expand(rank, [1 if each == axis else size for each, size in enumerate(x.shape)])
    parts = (op.GatherElements(part, place, axis) for part in ordering.ordered(x, axis))
    return records.named(name, *(like(input, part if keepdim else op.Squeeze(part, [axis])) for part in parts))


def _count_of_numbers(x: Tensor, axis: int) -> Tensor:
    return op.ReduceSum(op.Cast(~elementary.is_nan(x), np.int64), [axis], 1)


@library.define(*native("kthvalue"))
def kthvalue(input: Tensor, k: Index, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    x, axis = along(input, dim)
    require(op.greater(k, 0) & op.less_equal(k, x.size_of(axis)), "kthvalue(): selected number k out of range")
    return _ranked("kthvalue", input, dim, keepdim, k - 1)


def _define_median(name: str, skips_nan: bool) -> None:
    @library.define(*native(name))
    def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | tuple[Tensor, ...]:
        """Of two in the middle, the lower. NaN sorts last."""
        if dim is None:
            return op.tensor(
                op.cond(op.greater(input.size, 0), lambda: middle(flat(input), 0, False)[0], nothing(input))
            )
        return middle(input, dim, keepdim)

    def nothing(input: Tensor) -> Any:
        dtype = input.dtype
        return lambda: op.Cast(math.nan if dtype.kind == "f" else -(2**63) if dtype == np.int64 else 0, dtype)

    def middle(input: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
        x, axis = along(input, dim)
        count = _count_of_numbers(x, axis)
        rank = op.Max(count - 1, 0) // 2
        return _ranked(name, input, dim, keepdim, rank if skips_nan else op.Where(count < x.size_of(axis), count, rank))


_define_median("median", skips_nan=False)
_define_median("nanmedian", skips_nan=True)


@library.define(*native("mode"))
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    """The least of the most frequent values, with the last of its indices."""
    x, axis = along(input, dim)
    values = ordering.ordered(x, axis)[0]
    positions = op.Unsqueeze(op.arange(x.size_of(axis)), range(1, x.ndim - axis))
    before = op.Concat([at(values, axis, slice(1)), at(values, axis, slice(-1))], axis)
    starts = op.Where(op.not_equal(values, op.Reshape(before, x.shape)), positions, 0)
    so_far = positions - scans.running_by_doubling(starts, axis, op.Max)
    return _ranked("mode", input, dim, keepdim, op.ArgMax(so_far, axis, 1))


_ROUNDINGS = {"lower": op.Floor, "higher": op.Ceil, "nearest": op.Round}


def _define_quantile(name: str, skips_nan: bool) -> None:
    @library.define(*native(name))
    def quantile(
        input: Tensor, q: Tensor, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
    ) -> Tensor:
        dtypes.require_floats(name, input)
        if q.ndim > 1 or interpolation not in ("linear", "midpoint", *_ROUNDINGS):
            raise Raised(RuntimeError(f"{name}() needs a scalar or 1D q, and a known interpolation"))
        require((q >= 0) & (q <= 1), f"{name}() q values must be in the range [0, 1]")
        require(op.greater(input.size, 0), f"{name}() input tensor must be non-empty")
        x, axis = along(flat(input) if dim is None else input, dim or 0)
        values = ordering.ordered(moved(x, axis, -1))[0]
        count, last = _count_of_numbers(values, -1), op.Cast(values.size_of(-1) - 1, x.dtype)
        ranks = flat(op.Cast(q, x.dtype)) * op.Cast(op.Max(count - 1, 0), x.dtype)
        ranks = ranks if skips_nan else op.Where(count < values.size_of(-1), last, ranks)

        def pick(rounding: Any) -> Tensor:
            return op.GatherElements(values, op.Cast(rounding(ranks), np.int64), -1)

        if interpolation in _ROUNDINGS:
            found = pick(_ROUNDINGS[interpolation])
        else:
            weight = ranks - op.Floor(ranks) if interpolation == "linear" else op.tensor(0.5)
            found = lerp(pick(op.Floor), pick(op.Ceil), weight)
        kept = range(input.ndim) if dim is None or not input.ndim else [axis]
        found = op.Unsqueeze(moved(found, -1, 0), [each + 1 for each in kept] if keepdim else [])
        return found if q.ndim else op.Squeeze(found, [0])


_define_quantile("quantile", skips_nan=False)
_define_quantile("nanquantile", skips_nan=True)


# Histograms


@library.define(*native("bincount"))
def bincount(input: Tensor, weights: Tensor | None = None, minlength: Index = 0) -> Tensor:
    message = "bincount only supports 1-d non-negative integral inputs, and a minlength that is not negative"
    if input.ndim != 1 or input.dtype.kind not in "iu":
        raise Raised(RuntimeError(message))
    positions = op.Cast(input, np.int64)
    require(op.Concat([positions, op.shape_tensor([minlength])]) >= 0, message)
    if weights is not None:
        require(op.equal(weights.size, input.size), "weights should be 1-d and have the same length as input")
        weights = op.Cast(weights, np.float32 if weights.dtype == np.float32 else np.float64)
    length = op.ReduceMax(op.Concat([positions + 1, op.shape_tensor([minlength])]), keepdims=0)
    return ordering.tally(positions, length, weights)


def _limits(data: Any, given: Any) -> Any:
    if given is not None:
        low, high = float(given[0]), float(given[1])
    elif data.numel():
        low, high = float(data.min()), float(data.max())
    else:
        low, high = 0.0, 1.0
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError("a histogram needs a finite, ordered range")
    return low, high


@library.inline(*native("histc"))
def _histc(input: Any, bins: Any = 100, min: Any = 0, max: Any = 0) -> Any:
    data = input.flatten()
    low, high = _limits(data, None) if min == max and data.numel() else _limits(data, (min, max))
    margin = 1.0 if low == high else 0.0
    first, last = data.new_tensor(low - margin), data.new_tensor(high + margin)
    if bins < 1:
        raise RuntimeError("torch.histc: bins must be > 0")
    places = ((data[(data >= first) & (data <= last)] - first) * bins / (last - first)).long().clamp(max=bins - 1)
    return torch.bincount(places, minlength=bins).to(input.dtype)


def _edges(data: Any, bins: Any, given: Any) -> Any:
    if isinstance(bins, torch.Tensor):
        return bins.clone()
    if bins < 1:
        raise RuntimeError("torch.histogram(): bins must be > 0")
    low, high = _limits(data, given)
    margin = 0.5 if low == high else 0.0
    return torch.linspace(low - margin, high + margin, bins + 1, dtype=data.dtype)


def _counts(columns: Any, edges: Any, weight: Any, density: Any) -> Any:
    """With a bin at each end of each axis, which is then cut off. The first takes what lies outside."""
    place, shape = 0, [len(line) + 1 for line in edges]
    for column, line, size in zip(columns, edges, shape):
        is_inside = (column >= line[0]) & (column <= line[-1])
        place = place * size + torch.searchsorted(line, column, right=True).clamp(max=size - 2) * is_inside
    weights = torch.ones_like(columns[0]) if weight is None else weight.flatten()
    counts = weights.new_zeros(math.prod(shape)).index_add(0, place, weights).view(shape)[(slice(1, -1),) * len(edges)]
    if density:
        counts = counts / counts.sum()
        for axis, line in enumerate(edges):
            counts = counts / line.diff().view([-1] + [1] * (len(edges) - axis - 1))
    return counts


@library.inline(*native("histogram"))
def _histogram(input: Any, bins: Any = 100, *, range: Any = None, weight: Any = None, density: Any = False) -> Any:
    edges = _edges(input, bins, range)
    return records.make("histogram", _counts([input.flatten()], [edges], weight, density), edges)


@library.inline(*native("histogramdd"))
def _histogramdd(input: Any, bins: Any, range: Any = None, weight: Any = None, density: Any = False) -> Any:
    rank = known(input.size(-1), "the rank of the histogram") if isinstance(bins, int) else len(bins)
    if rank != input.size(-1):
        raise RuntimeError("histogramdd: The size of bins must be equal to the innermost dimension of the input.")
    columns, edges = [input[..., axis].flatten() for axis in builtins.range(rank)], []
    for axis, column in enumerate(columns):
        given = None if range is None else range[2 * axis : 2 * axis + 2]
        edges.append(_edges(column, bins if isinstance(bins, int) else bins[axis], given))
    return records.make("histogramdd", _counts(columns, edges, weight, density), tuple(edges))


# Covariances


@library.inline(*native("cov"))
def _covariance(input: Any, *, correction: Any = 1, fweights: Any = None, aweights: Any = None) -> Any:
    if input.dim() > 2:
        raise RuntimeError("cov(): expected input to have two or fewer dimensions")
    rows = input if input.dim() == 2 else input.reshape(1, -1)
    rows = rows if rows.is_floating_point() or rows.is_complex() else rows.to(torch.get_default_dtype())
    weights = rows.new_ones(rows.size(1))
    for given in (fweights, aweights):
        if given is not None:
            if given.numel() != rows.size(1) or (given < 0).any():
                raise RuntimeError("cov(): expected a weight for each observation, and none that is negative")
            weights = weights * given
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    freedom = total - correction * (1 if aweights is None else (weights * aweights).sum() / total)
    products = (centred * weights) @ (centred.mH if centred.is_complex() else centred.mT)
    return (products / freedom.clamp(min=0)).squeeze()


@library.inline(*native("corrcoef"))
def _correlation(input: Any) -> Any:
    covariance = torch.cov(input)
    if not covariance.dim():
        return covariance / covariance
    deviations = covariance.diagonal().sqrt()
    return (covariance / deviations[:, None] / deviations).clamp(-1, 1)


# Calculus


def _trapezoids(y: Any, x: Any, dx: Any, dim: int) -> Any:
    """The area between each two neighbours."""
    if x is None:
        width = dx
    elif x.dim() == 1:
        if len(x) != y.size(dim):
            raise RuntimeError("trapezoid: There must be one `x` value for each sample point")
        width = x.diff().view([-1] + [1] * (y.dim() - dim % y.dim() - 1))
    else:
        width = x[(None,) * (y.dim() - x.dim())].diff(dim=dim)
    before = (slice(None),) * (dim % y.dim())
    return (y[(*before, slice(-1))] + y[(*before, slice(1, None))]) * width / 2


@library.inline(*native("trapezoid", "trapz"))
def _trapezoid(y: Any, x: Any = None, *, dx: Any = 1, dim: int = -1) -> Any:
    return _trapezoids(y, x, dx, dim).sum(dim)


@library.inline(*native("cumulative_trapezoid"))
def _cumulative_trapezoid(y: Any, x: Any = None, *, dx: Any = 1, dim: int = -1) -> Any:
    return _trapezoids(y, x, dx, dim).cumsum(dim)


def _derivative(y: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis: that of the parabola through three neighbours, or at the ends of the line through two."""
    if edge_order not in (1, 2) or y.size(-1) <= edge_order:
        raise RuntimeError("torch.gradient needs an edge_order of 1 or 2, and dimensions that are longer than that")
    y = y / 1
    has_points = isinstance(spacing, torch.Tensor) and spacing.dim()
    widths = spacing.diff() if has_points else y.new_ones(y.size(-1) - 1) * spacing
    slopes = y.diff() / widths
    bends = slopes.diff() / (widths[:-1] + widths[1:])
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * widths[0], last + bends[..., -1:] * widths[-1]
    return torch.cat([first, slopes[..., :-1] + bends * widths[:-1], last], -1)


@library.inline(*native("gradient"))
def _gradient(input: Any, *, spacing: Any = None, dim: Any = None, edge_order: int = 1) -> Any:
    axes = range(input.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
    each = spacing if isinstance(spacing, (list, tuple)) else [1 if spacing is None else spacing] * len(axes)
    if len(each) != len(axes):
        raise RuntimeError("torch.gradient expected one spacing for each dimension")
    return tuple([_derivative(input.movedim(a, -1), h, edge_order).movedim(-1, a) for a, h in zip(axes, each)])
