"""`torch.fft`, the short-time transform and its inverse, and the windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import bessel, fourier, framing
from py2onnx.libraries import spectra
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import Dims, axis_of, require
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.functions.complex import as_real
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.ops.core import real_dtype

_LEAST_OVERLAP = 1e-11  # of the squared windows, below which torch does not invert


def _define(name: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    library.allow_complex(*native(name))
    return library.define(*native(name), wrap=memory.in_any_order)


def _transform(name: str, input: Tensor, plan: spectra.Plan) -> Tensor:
    [x] = dtypes.floating(input)
    if x.dtype == np.float16:
        raise Raised(RuntimeError("Unsupported dtype Half"))
    spectra.require_distinct(plan)
    return spectra.transform(name, x, plan) if plan.axes or "fft" != name.lstrip("i") else op.Cast(x, _complex(x))


def _complex(x: Tensor) -> np.dtype[Any]:
    return np.promote_types(x.dtype, np.complex64)


def _fourier(name: str) -> None:
    @_define(f"fft.{name}")
    def of_line(input: Tensor, n: Index | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        return _transform(name, input, spectra.along(input, n, axis_of(dim, input.ndim), norm, RuntimeError))

    @_define(f"fft.{name}n")
    def of_all(input: Tensor, s: Sizes | None = None, dim: Dims = None, norm: str | None = None) -> Tensor:
        plan = spectra.over(input, s, dim, norm, RuntimeError)
        if s and name in spectra.TO_REAL:  # here -1 means the default, and not the length of the axis
            last = op.where(op.equal(s[-1], -1), 2 * (input.size_of(plan.axes[-1]) - 1), s[-1])
            plan = replace(plan, lengths=[*plan.lengths[:-1], last])
        return _transform(name, input, plan)

    @_define(f"fft.{name}2")
    def of_plane(input: Tensor, s: Sizes | None = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
        return of_all(input, s, dim, norm)


for _name in spectra.NAMES:
    _fourier(_name)


@_define("fft.fftshift")
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    return spectra.shifted(input, dim, inverse=False)


@_define("fft.ifftshift")
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    return spectra.shifted(input, dim, inverse=True)


def _frequencies(name: str) -> None:
    @_define(f"fft.{name}")
    def frequencies(n: Index, d: Tensor | None = None, *, dtype: DType | None = None) -> Tensor:
        require(op.greater_equal(n, 0), "Trying to create tensor with negative dimension")
        found = spectra.frequencies(n, 1.0 if d is None else op.Cast(d, np.float64), name == "rfftfreq")
        return _as_floats(name, found, dtype)


def _as_floats(name: str, x: Tensor, dtype: np.dtype[Any] | None) -> Tensor:
    result = op.Cast(x, dtypes.default_float() if dtype is None else dtype)
    dtypes.require_floats(name, result)
    return result


_frequencies("fftfreq")
_frequencies("rfftfreq")


# Frames


def _framing(
    n_fft: Index, hop_length: Index | None, win_length: Index | None, window: Tensor | None, dtype: np.dtype[Any]
) -> tuple[Index, Index, Tensor]:
    """The hop, the window's own length, and the window as a column, in the middle of `n_fft` samples."""
    hop, length = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    require(op.greater(hop, 0), "expected hop_length > 0")
    require(op.greater(length, 0) & op.less_equal(length, n_fft), "expected 0 < win_length <= n_fft")
    window = op.full([length], 1, real_dtype(dtype)) if window is None else window
    require(window.ndim == 1 and op.equal(window.size_of(0), length), "expected a 1D window of size win_length")
    before = (n_fft - length) // 2
    return hop, length, op.Reshape(op.Pad(window, [before, n_fft - length - before], 0), [n_fft, 1])


@library.define(torch._C._VariableFunctions.stft, wrap=memory.in_any_order)
def stft(
    input: Tensor,
    n_fft: Index,
    hop_length: Index | None = None,
    win_length: Index | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """`torch.stft` is Python, which has padded the ends if it centres the frames."""
    dtypes.require_floats("stft", input)
    require(input.ndim in (1, 2), "expected a 1D or 2D tensor")
    require(op.greater(n_fft, 0) & op.less_equal(n_fft, input.size_of(-1)), "expected 0 < n_fft <= the signal's length")
    hop, length, column = _framing(n_fft, hop_length, win_length, window, input.dtype)
    is_complex = input.is_complex or column.is_complex
    require(is_complex or return_complex is not None, "stft requires the return_complex parameter for real inputs")
    require(not (is_complex and onesided), "Cannot have onesided output if window or input is complex")
    count = (input.size_of(-1) - (length if align_to_window else n_fft)) // hop + 1
    if align_to_window:
        margin = [0] * (input.ndim - 1) + [(n_fft - length) // 2]
        input = op.Pad(input, margin * 2, 0)
    columns = op.Mul(*dtypes.promote(framing.frames(input, n_fft, hop, count), column))
    name = "fft" if is_complex or onesided is False else "rfft"
    spectrum = _transform(name, columns, spectra.along(columns, None, -2, "ortho" if normalized else None))
    return as_real(spectrum) if return_complex is False else spectrum


@library.define(torch._C._VariableFunctions.istft)
def istft(
    input: Tensor,
    n_fft: Index,
    hop_length: Index | None = None,
    win_length: Index | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Index | None = None,
    return_complex: bool = False,
) -> Tensor:
    require(input.is_complex, "istft requires a complex-valued input tensor matching the output from stft")
    require(input.ndim in (2, 3) and op.greater(input.size, 0), "expected a 2D or 3D tensor that is not empty")
    hop, width, column = _framing(n_fft, hop_length, win_length, window, input.dtype)
    require(op.less_equal(hop, width), "expected 0 < hop_length <= win_length")
    require(return_complex or not column.is_complex, "Complex windows are incompatible with return_complex=False")
    bins, count = input.size_of(-2), input.size_of(-1)
    is_half = op.not_equal(bins, n_fft) if onesided is None else op.tensor(onesided)
    require(op.equal(bins, op.where(is_half, n_fft // 2 + 1, n_fft)), "the frequency dimension does not match n_fft")
    require(not return_complex or op.Not(is_half), "Cannot have onesided output if window or input is complex")

    plan = spectra.along(input, n_fft, -2, "ortho" if normalized else None, RuntimeError)
    columns, column = dtypes.promote(_transform("ifft" if return_complex else "irfft", input, plan), column)
    signal = framing.overlap_add(columns * column, hop)
    envelope = framing.overlap_add(op.Expand(column * column, [n_fft, count]), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, signal.size_of(-1) - start if length is None else start + length)
    require(op.greater(envelope[kept].size, 0), "istft: no sample is left")
    require(~(abs(envelope[kept]) < _LEAST_OVERLAP), "window overlap add min: the windows leave a gap")
    result = signal[..., kept] / envelope[kept]
    return result if length is None else fourier.resized(result, result.ndim - 1, length)


library.allow_complex(torch._C._VariableFunctions.stft, torch._C._VariableFunctions.istft)


# Windows


def _window(length: Index, periodic: bool, dtype: np.dtype[Any] | None, shape: Callable[[Tensor], Tensor]) -> Tensor:
    """`shape` takes the place in the window, from 0 to 1."""
    require(op.greater_equal(length, 0), "a window requires non-negative window_length")
    place = op.arange(length) / op.maximum(length - (not periodic), 1)
    return _as_floats("a window", op.Where(op.equal(length, 1), 1, shape(place)), dtype)


def _cosines(*weights: Any) -> Callable[[Tensor], Tensor]:
    return lambda t: sum((weight * op.Cos(k * math.tau * t) for k, weight in enumerate(weights)), op.tensor(0.0))


def _plain_window(name: str, shape: Callable[[Tensor], Tensor]) -> None:
    @library.define(*native(name))
    def window(window_length: Index, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
        return _window(window_length, periodic, dtype, shape)


_plain_window("hann_window", _cosines(0.5, -0.5))
_plain_window("blackman_window", _cosines(0.42, -0.5, 0.08))
_plain_window("bartlett_window", lambda t: 1 - abs(2 * t - 1))


@library.define(*native("hamming_window"))
def hamming_window(
    window_length: Index, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: DType | None = None
) -> Tensor:
    return _window(window_length, periodic, dtype, _cosines(alpha, -beta))


@library.define(*native("kaiser_window"))
def kaiser_window(
    window_length: Index, periodic: bool = True, beta: float = 12.0, *, dtype: DType | None = None
) -> Tensor:
    def shape(t: Tensor) -> Tensor:
        return bessel.i(0, beta * op.Sqrt(4 * t * (1 - t))) / float(np.i0(beta))

    return _window(window_length, periodic, dtype, shape)
