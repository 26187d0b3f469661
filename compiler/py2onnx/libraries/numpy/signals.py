"""Differences, integrals, interpolation, convolution and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.axes import at, flat
from py2onnx.kernels.filters import line_correlation
from py2onnx.kernels.ordering import search
from py2onnx.libraries import conversions
from py2onnx.libraries.numpy.casting import strong
from py2onnx.libraries.numpy.defining import only
from py2onnx.libraries.numpy.library import as_result, library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(np.diff)
def _diff(
    vm: Interpreter, a: PyValue, n: int = 1, axis: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> PyValue:
    op.check(n >= 0, ValueError, "order must be non-negative")
    return as_result(vm, _differences(conversions.to_tensor(vm, a), n, axis, prepend, append)) if n else a


def _differences(a: Tensor, n: int, axis: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    axis = op.normalize_axis(axis, a.ndim)
    edge = [1 if each == axis else a.size_of(each) for each in range(a.ndim)]
    x = op.Concat(
        [part if part.ndim else op.Expand(part, edge) for part in (prepend, a, append) if part is not None], axis
    )
    for _ in range(n):
        later, earlier = at(x, axis, slice(1, None)), at(x, axis, slice(-1))
        x = later ^ earlier if x.dtype == bool else later - earlier
    return x


@library.define(np.ediff1d)
def _ediff1d(ary: Tensor, to_end: Tensor | None = None, to_begin: Tensor | None = None) -> Tensor:
    parts = (to_begin, flat(ary)[1:] - flat(ary)[:-1], to_end)
    return op.Concat([op.Cast(flat(part), ary.dtype) for part in parts if part is not None])


def _slope(f: Any, spacing: Any, edge_order: int) -> Any:
    """The derivative along the last axis, of the parabola through each point and its neighbours."""
    if f.shape[-1] < edge_order + 1:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    if np.ndim(spacing) and len(spacing) != f.shape[-1]:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    gaps = np.diff(np.asarray(spacing, float)) if np.ndim(spacing) else np.full(f.shape[-1] - 1, spacing, float)
    secants, left, right = np.diff(f) / gaps, gaps[:-1], gaps[1:]
    if np.ndim(spacing):
        inner = (secants[..., :-1] * right + secants[..., 1:] * left) / (left + right)
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    first, last = secants[..., :1], secants[..., -1:]
    if edge_order == 2:
        bends = np.diff(secants) / (left + right)
        first, last = first - bends[..., :1] * gaps[0], last + bends[..., -1:] * gaps[-1]
    return np.concatenate([first, inner, last], axis=-1).astype(f.dtype)


@library.inline(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = np.asarray(f)
    f = f if f.dtype.kind in "fc" else f.astype(float)
    axes = range(f.ndim) if axis is None else axis if isinstance(axis, (tuple, list)) else (axis,)
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    if len(spacings) != len(axes) or edge_order > 2:
        raise TypeError("invalid number of spacings, or an `edge_order` above 2")
    slopes = [_slope(np.moveaxis(f, each, -1), spacing, edge_order) for each, spacing in zip(axes, spacings)]
    results = tuple([np.moveaxis(slope, -1, each) for each, slope in zip(axes, slopes)])
    return results[0] if len(results) == 1 else results


@library.inline(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


@library.define(np.interp, on_known="call")
def _interp(
    x: Tensor,
    xp: Tensor,
    fp: Tensor,
    left: Tensor | None = None,
    right: Tensor | None = None,
    period: Tensor | None = None,
) -> Tensor:
    x, xp, fp = (op.Cast(each, np.float64) for each in (x, xp, fp))
    if xp.ndim != 1 or fp.ndim != 1:
        raise Raised(ValueError("Data points must be 1-D sequences"))
    op.check(op.equal(xp.size, fp.size), ValueError, "fp and xp are not of the same length")
    op.check(op.tensor(xp.size) > 0, ValueError, "array of sample points is empty")
    if period is not None:
        op.check(op.not_equal(period, 0), ValueError, "period must be a non-zero value")
        x, (xp, order) = x % abs(period), op.TopK(xp % abs(period), xp.size, largest=0)
        xp, fp = op.Concat([xp[-1:] - abs(period), xp, xp[:1] + abs(period)]), op.Gather(fp, order)
        fp, left, right = op.Concat([fp[-1:], fp, fp[:1]]), None, None
    after = search(xp, x, "right")
    low, high = op.Max(after - 1, 0), op.Min(after, xp.size - 1)
    x0, y0 = op.Gather(xp, low), op.Gather(fp, low)
    line = (op.Gather(fp, high) - y0) / (op.Gather(xp, high) - x0) * (x - x0) + y0
    inside = op.Where(op.equal(x, x0), y0, line)
    below, above = fp[0] if left is None else left, fp[-1] if right is None else right
    return op.Where(x < xp[0], below, op.Where(x > xp[-1], above, inside))


def _sliding_products(a: Tensor, v: Tensor, mode: str, flipped: bool) -> Tensor:
    """The part of the full correlation that `mode` keeps. It is a convolution if `v` has been `flipped`."""
    only(mode, "mode", "full", "same", "valid")
    a, v = op.promote(strong(a), strong(v))
    n, m = a.size, v.size
    short, long = op.minimum(n, m), op.maximum(n, m)
    op.check(short > 0, ValueError, "the arrays cannot be empty")
    if mode == "full":
        skipped, count = op.tensor(0), op.tensor(n + m - 1)
    elif mode == "valid":
        skipped, count = short - 1, long - short + 1
    else:
        skipped, count = (short - op.where(op.greater_equal(n, m) | flipped, 1, 0)) // 2, long
    return line_correlation(a, v, m - 1 - skipped, count)


def _line(x: Tensor) -> Tensor:
    if x.ndim > 1:
        raise Raised(ValueError("object too deep for desired array"))
    return flat(x)


@library.define(np.correlate, on_known="call")
def _correlate(a: Tensor, v: Tensor, mode: str = "valid") -> Tensor:
    return _sliding_products(_line(a), op.conjugate(_line(v)), mode, False)


@library.define(np.convolve, on_known="call")
def _convolve(a: Tensor, v: Tensor, mode: str = "full") -> Tensor:
    return _sliding_products(_line(a), _line(v)[::-1], mode, True)


@library.inline(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.moveaxis(np.asarray(p), axis, -1)
    steps, half = np.diff(p), period / 2
    shortest = (steps + half) % period - half
    shortest = np.where((shortest == -half) & (steps > 0), half, shortest)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, shortest - steps)
    result = np.concatenate([p[..., :1], p[..., 1:] + jumps.cumsum(-1)], axis=-1)
    return np.moveaxis(result.astype(np.result_type(p, period)), -1, axis)


@library.inline(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    result = np.zeros(x.shape, np.result_type(p, x))[()]
    for coefficient in p:
        result = result * x + coefficient
    return result


@library.inline(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0 or x.size == 0:
        raise ValueError("expected deg >= 0, and a non-empty vector for x")
    weights = 1.0 if w is None else np.asarray(w)
    design = (np.vander(x, deg + 1).T * weights).T
    scale = np.sqrt((design * design).sum(axis=0))
    cutoff = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    return (np.linalg.lstsq(design / scale, (y.T * weights).T, cutoff)[0].T / scale).T
