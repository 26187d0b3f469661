"""Changes of the sampling rate in `scipy.signal`, in plain NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx.libraries.numpy.defining import known, refuse
from py2onnx.libraries.scipy.library import library, named
from py2onnx.libraries.scipy.special import as_floats

_firwin, _cheby1, _sosfilt, _sosfiltfilt = named(
    "signal.firwin", "signal.cheby1", "signal.sosfilt", "signal.sosfiltfilt"
)
_DESIGNS_A_FILTER = "a factor of resampling"


def _last(x: Any, axis: int) -> Any:
    x = as_floats(x)
    if x.dtype == np.float16:
        refuse("SciPy's resampling is not supported on float16")
    return np.moveaxis(x, axis, -1)


@library.inline(*named("signal.resample"))
def _resample(x: Any, num: Any, t: Any = None, axis: int = 0) -> Any:
    x = _last(x, axis)
    length, shorter = x.shape[-1], min(x.shape[-1], num)
    spectrum = np.fft.rfft(x)[..., : shorter // 2 + 1] * (num / length)
    # The shorter signal's highest frequency is one bin there, and two in the longer one.
    share = 1.0 if num == length or shorter % 2 else 2.0 if num < length else 0.5
    spectrum[..., -1] *= share
    y = np.moveaxis(np.fft.irfft(spectrum, num), -1, axis)
    return y if t is None else (y, t[0] + (t[1] - t[0]) * (length / num) * np.arange(num))


def _filtered_at(places: Any, x: Any, up: int, weights: Any) -> Any:
    """Some elements of the convolution of `weights` with `x`, once `up - 1` zeros follow each of its samples."""
    reach = -(-len(weights) // up)
    phases = np.pad(weights, (0, reach * up - len(weights))).reshape(reach, up).T
    padded = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (reach, reach)])
    samples = padded[..., (places // up + reach)[:, None] - np.arange(reach)]
    return (samples * phases[places % up]).sum(axis=-1)


@library.inline(*named("signal.resample_poly"))
def _resample_poly(x: Any, up: Any, down: Any, axis: int = 0, window: Any = ("kaiser", 5.0)) -> Any:
    up, down = known(up, _DESIGNS_A_FILTER), known(down, _DESIGNS_A_FILTER)
    if up != int(up) or down != int(down) or min(up, down) < 1:
        raise ValueError("up and down must be positive integers")
    common = math.gcd(int(up), int(down))
    up, down = int(up) // common, int(down) // common
    if up == down:
        return np.array(x)
    x = _last(x, axis)
    if isinstance(window, (list, np.ndarray)):
        weights = as_floats(window)
    else:
        weights = _firwin(20 * max(up, down) + 1, 1 / max(up, down), window=window).astype(x.dtype)
    if not np.isfinite(x).all():  # how far these spread depends on how SciPy pads its filter
        raise NotImplementedError("a graph does not resample NaN or infinity")
    places = np.arange(-(-x.shape[-1] * up // down)) * down + (len(weights) - 1) // 2
    return np.moveaxis(_filtered_at(places, x, up, weights * up), -1, axis)


@library.inline(*named("signal.decimate"))
def _decimate(x: Any, q: Any, n: Any = None, ftype: str = "iir", axis: int = -1, zero_phase: bool = True) -> Any:
    x, q = _last(x, axis), known(q, _DESIGNS_A_FILTER)
    if ftype == "iir":
        sections = _cheby1(8 if n is None else n, 0.05, 0.8 / q, output="sos").astype(x.dtype)
        y = (_sosfiltfilt if zero_phase else _sosfilt)(sections, x)[..., ::q]
    elif ftype == "fir" and zero_phase:
        y = _resample_poly(x, 1, q, -1, _firwin((20 * q if n is None else n) + 1, 1 / q).astype(x.dtype))
    else:
        refuse("SciPy's `decimate` is supported only with `ftype='iir'`, or with `'fir'` and `zero_phase`")
    return np.moveaxis(y, -1, axis)
