"""`scipy.signal`: linear filters and convolution."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import filters
from py2onnx.kernels.axes import every, fit, moved
from py2onnx.libraries.convention import Sizes
from py2onnx.libraries.numpy.defining import only, refuse
from py2onnx.libraries.scipy.library import library, named
from py2onnx.libraries.scipy.ndimage import correlate1d
from py2onnx.libraries.scipy.special import as_floats
from py2onnx.ops import Tensor

[_savgol_coeffs] = named("signal.savgol_coeffs")
_BOUNDARIES: Mapping[str, filters.Edge] = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


@library.define(*named("signal.lfilter"))
def _lfilter(b: Tensor, a: Tensor, x: Tensor, axis: int = -1, zi: Tensor | None = None) -> Any:
    if max(b.ndim, a.ndim) > 1 or not x.ndim:
        raise Raised(ValueError("the coefficients must be vectors, and the signal an array"))
    dtype = np.result_type(*(each.dtype for each in (b, a, x, x if zi is None else zi)))
    dtype = dtype if dtype.kind in "fc" else np.dtype(np.float64)
    b, a = (op.Reshape(op.Cast(each, dtype), [-1]) for each in (b, a))
    op.check(
        op.greater(b.size, 0) & every(op.not_equal(a[0], 0)), ValueError, "a[0] is 0, or there are no coefficients"
    )
    axis = op.normalize_axis(axis, x.ndim)
    b, a, x = b / a[0], a / a[0], moved(op.Cast(x, dtype), axis, -1)
    if zi is None and a.dims == (1,):
        return moved(filters.line_correlation(x, b[::-1], b.size - 1, x.size_of(-1)), -1, axis)
    if zi is not None and zi.ndim != x.ndim:
        raise Raised(ValueError("zi must have as many dimensions as x"))
    length = op.known(op.maximum(b.size, a.size))
    b, a = (op.Reshape(op.Pad(each, [0, length - each.size]), [length]) for each in (b, a))
    state = fit(op.Cast(0 if zi is None else moved(zi, axis, -1), dtype), [*x.shape[:-1], length - 1])
    y, last = (moved(each, -1, axis) for each in filters.recursive(b, a, x, state))
    return y if zi is None else (y, last)


@library.define()
def _filtered(b: Tensor, a: Tensor, x: Tensor, zi: Tensor) -> Any:
    return _lfilter(b, a, x, zi=zi)


@library.inline(*named("signal.lfilter_zi"))
def _lfilter_zi(b: Any, a: Any) -> Any:
    """The state in which a constant input of 1 leaves the filter."""
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    length = max(len(b), len(a))
    b, a = np.pad(b / a[0], (0, length - len(b))), np.pad(a / a[0], (0, length - len(a)))
    return np.cumsum((b - a * (b.sum() / a.sum()))[:0:-1])[::-1].copy()


def _through_sections(sos: Any, x: Any, zi: Any) -> Any:
    """Along the last axis. `zi` has the sections first."""
    last = np.zeros((len(sos), *x.shape[:-1], 2), x.dtype)
    for index in range(len(sos)):
        y, last[index] = _filtered(sos[index, :3], sos[index, 3:], x, zi[index])
        x = y.reshape(x.shape)
    return x, last


def _sections(sos: Any) -> Any:
    sos = np.atleast_2d(sos)
    if sos.ndim != 2 or sos.shape[1] != 6 or not (sos[:, 3] == 1).all():
        raise ValueError("sos must have the shape (n_sections, 6), and ones in sos[:, 3]")
    return as_floats(sos)


@library.inline(*named("signal.sosfilt"))
def _sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, x = _sections(sos), np.moveaxis(np.asarray(x), axis, -1)
    inner = axis % x.ndim + 1
    start = np.zeros((len(sos), *x.shape[:-1], 2), sos.dtype) if zi is None else np.moveaxis(np.asarray(zi), inner, -1)
    y, last = _through_sections(sos, x.astype(np.result_type(sos, x, start)), start)
    return np.moveaxis(y, -1, axis) if zi is None else (np.moveaxis(y, -1, axis), np.moveaxis(last, -1, inner))


def _forth_and_back(run: Any, x: Any, axis: int, padtype: str | None, width: Any) -> Any:
    x = np.moveaxis(np.asarray(x), axis, -1)
    width = 0 if padtype is None else width
    if padtype not in ("odd", "even", "constant", None) or x.shape[-1] <= width:
        raise ValueError("padtype is unknown, or the length of the input is not greater than padlen")
    before, after = x[..., 1 : width + 1][..., ::-1], x[..., ::-1][..., 1 : width + 1]
    if padtype == "odd":
        before, after = 2 * x[..., :1] - before, 2 * x[..., -1:] - after
    elif padtype == "constant":
        before, after = np.broadcast_to(x[..., :1], before.shape), np.broadcast_to(x[..., -1:], after.shape)
    y = run(run(np.concatenate([before, x, after], axis=-1))[..., ::-1])[..., ::-1]
    return np.moveaxis(y[..., width : width + x.shape[-1]].reshape(x.shape), -1, axis)


@library.inline(*named("signal.filtfilt"))
def _filtfilt(b: Any, a: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: Any = None) -> Any:
    steady = _lfilter_zi(b, a)
    width = 3 * (len(steady) + 1) if padlen is None else padlen
    return _forth_and_back(lambda x: _filtered(b, a, x, steady * x[..., :1])[0], x, axis, padtype, width)


@library.inline(*named("signal.sosfiltfilt"))
def _sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: Any = None) -> Any:
    sos = _sections(sos)
    gains = np.cumprod(np.concatenate([np.ones(1, sos.dtype), sos[:-1, :3].sum(axis=1) / sos[:-1, 3:].sum(axis=1)]))
    steady = np.stack([_lfilter_zi(section[:3], section[3:]) for section in sos]) * gains[:, None]
    if padlen is None:
        padlen = 3 * (2 * len(sos) + 1 - int(min((sos[:, 2] == 0).sum(), (sos[:, 5] == 0).sum())))

    def run(x: Any) -> Any:
        start = np.moveaxis(steady * x[..., :1, None], -2, 0)
        return _through_sections(sos, x.astype(start.dtype), start)[0]

    return _forth_and_back(run, x, axis, padtype, padlen)


def _convolved(a: Tensor, b: Tensor, mode: str, edge: filters.Edge = "constant", fill: op.Operand = 0) -> Tensor:
    """The full convolution, and then the part of it that `mode` asks for."""
    if a.ndim != b.ndim or mode not in ("full", "same", "valid"):
        raise Raised(ValueError("the inputs must have the same dimensionality, and the mode be full, same or valid"))
    op.check(op.greater(a.size, 0) & op.greater(b.size, 0), ValueError, "the inputs must not be empty")
    if not a.ndim:
        return a * b
    if mode == "valid":
        holds, is_held = every(op.Shape(a) >= op.Shape(b)), every(op.Shape(a) <= op.Shape(b))
        op.check(holds | is_held, ValueError, "For 'valid' mode, one must be at least as large as the other")
        a, b = op.cond(holds, lambda: [a, b], lambda: [b, a])
    shape = a.shape
    for axis, width in enumerate(b.shape if mode != "valid" else ()):
        before, after = (width - 1, width - 1) if mode == "full" else (width // 2, (width - 1) // 2)
        a = filters.extended(a, axis, before, after, edge, fill)
    result = filters.correlation(a, _flipped(b))
    return op.Reshape(result, shape) if mode == "same" else result


def _flipped(x: Tensor) -> Tensor:
    return x[(slice(None, None, -1),) * x.ndim]


def _common(a: Tensor, b: Tensor) -> list[Tensor]:
    dtype = np.result_type(a.dtype, b.dtype)
    if dtype.kind == "c":
        refuse("SciPy's convolutions are not supported on complex numbers")
    return [op.Cast(a, dtype), op.Cast(b, dtype)]


@library.define(*named("signal.convolve"))
def _convolve(in1: Tensor, in2: Tensor, mode: str = "full", method: str = "auto") -> Tensor:
    a, b = _common(in1, in2)
    if (a.ndim, b.ndim) != (1, 1) or mode not in ("full", "same"):
        return _convolved(a, b, mode)

    def as_numpy() -> Tensor:
        before, count = (b.size - 1, a.size + b.size - 1) if mode == "full" else (b.size // 2, a.size)
        return filters.line_correlation(a, _flipped(b), before, count)

    # Where SciPy cannot leave it to NumPy it multiplies its padding too, which an infinity shows.
    is_numpys = op.And(op.minimum(a.size, b.size) > 0, mode == "full" or op.greater_equal(a.size, b.size))
    result: Tensor = op.cond(is_numpys, as_numpy, lambda: _convolved(a, b, mode))
    return op.Reshape(result, a.shape) if mode == "same" else result


@library.define(*named("signal.correlate"))
def _correlate(in1: Tensor, in2: Tensor, mode: str = "full", method: str = "auto") -> Tensor:
    return _convolve(in1, _flipped(in2), mode)


@library.define(*named("signal.fftconvolve", "signal.oaconvolve"))
def _fftconvolve(in1: Tensor, in2: Tensor, mode: str = "full", axes: Any = None) -> Tensor:
    only(axes, "axes", None)
    a, b = (op.Cast(x, np.result_type(x.dtype, np.float32) if x.dtype.kind in "fc" else np.float64) for x in (in1, in2))
    result = _valid_part(a, b) if mode == "valid" and a.ndim == b.ndim > 1 else _convolve(a, b, mode)
    # A transform spreads NaN and infinity along every axis but those that are only broadcast.
    spread = [axis for axis, sizes in enumerate(zip(a.dims, b.dims)) if 1 not in sizes]
    return result + op.ReduceSum(a * 0, spread) + op.ReduceSum(b * 0, spread) if spread else result


def _valid_part(a: Tensor, b: Tensor) -> Tensor:
    """As `fftconvolve` has it: on an axis of length 1, it does not matter which operand is the larger."""
    ours, theirs = op.Shape(a), op.Shape(b)
    shorter = op.Min(ours, theirs)
    is_nested = every((ours >= theirs) | op.equal(shorter, 1)) | every((ours <= theirs) | op.equal(shorter, 1))
    op.check(is_nested, ValueError, "For 'valid' mode, one must be at least as large as the other")
    return op.Slice(_convolve(a, b), shorter - 1, op.Max(ours, theirs), range(a.ndim))


@library.define(*named("signal.convolve2d"))
def _convolve2d(in1: Tensor, in2: Tensor, mode: str = "full", boundary: str = "fill", fillvalue: float = 0) -> Tensor:
    only(boundary, "boundary", *_BOUNDARIES)
    if in1.ndim != 2:
        raise Raised(ValueError("the inputs must both be 2-D arrays"))
    a, b = _common(in1, in2)
    return _convolved(a, b, mode, _BOUNDARIES[boundary], fillvalue)


@library.define(*named("signal.correlate2d"))
def _correlate2d(in1: Tensor, in2: Tensor, mode: str = "full", boundary: str = "fill", fillvalue: float = 0) -> Tensor:
    """Of the two middles of an even window, this takes the other one than `correlate`."""
    return _flipped(_convolve2d(_flipped(in1), in2, mode, boundary, fillvalue))


@library.define(*named("signal.medfilt", "signal.medfilt2d"))
def _medfilt(volume: Tensor, kernel_size: Sizes | None = None) -> Tensor:
    window = kernel_size or (3,)
    window = window * volume.ndim if len(window) == 1 else window
    op.check(len(window) == volume.ndim, ValueError, "kernel_size needs one size for each axis")
    padded = volume
    for axis, width in enumerate(window):
        op.check(op.equal(width % 2, 1), ValueError, "Each element of kernel_size should be odd.")
        padded = filters.extended(padded, axis, width // 2, width // 2, "constant")
    footprint = op.full(window, True)
    return op.Reshape(filters.ranked(padded, footprint, footprint.size // 2), volume.shape)


@library.inline(*named("signal.detrend"))
def _detrend(data: Any, axis: int = -1, type: str = "linear") -> Any:
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError("Trend type must be 'linear' or 'constant'.")
    x = np.moveaxis(as_floats(data), axis, -1)
    x = x - x.mean(axis=-1, keepdims=True)
    if type in ("linear", "l"):
        time = (np.arange(x.shape[-1]) - (x.shape[-1] - 1) / 2).astype(x.dtype)
        x = x - (x @ time / np.maximum(time @ time, 0.5))[..., None] * time
    return np.moveaxis(x, -1, axis)


@library.define(*named("signal.savgol_filter"))
def _savgol_filter(
    x: Tensor,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: float = 0.0,
) -> Tensor:
    if not 0 <= polyorder < window_length:
        raise Raised(ValueError("polyorder must be less than window_length."))
    x, axis = op.Cast(x, np.float32 if x.dtype == np.float32 else np.float64), op.normalize_axis(axis, x.ndim)
    line, half = moved(x, axis, -1), window_length // 2

    def weights(place: int | None) -> Any:
        return _savgol_coeffs(window_length, polyorder, deriv, delta, place, "dot")

    edge = "constant" if mode == "interp" else mode
    y = correlate1d(line, op.tensor(weights(None)), mode=edge, cval=cval, origin=window_length % 2 - 1)
    if mode == "interp" and half:  # each end follows the polynomial that fits its whole window
        op.check(line.size_of(-1) >= window_length, ValueError, "window_length must not exceed the size of x")
        fitted = np.stack([weights(place) for place in range(window_length)], axis=1).astype(x.dtype)
        ends = line[..., :window_length] @ fitted[:, :half], line[..., -window_length:] @ fitted[:, -half:]
        y = op.Reshape(op.Concat([ends[0], y[..., half:-half], ends[1]], -1), line.shape)
    return moved(y, -1, axis)


library.allow_complex(*named("signal.lfilter"))
