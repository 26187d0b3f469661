"""`scipy.signal.windows`, for a length that is known only at run time. Other windows pin their length."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import bessel
from py2onnx.libraries.convention import Index
from py2onnx.libraries.scipy.library import library, named
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def _cosines(*weights: float) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda away, span: op.Cos(away[:, None] * (math.pi * np.arange(len(weights)))) @ np.array(weights)


def _tukey(away: Tensor, span: Tensor, alpha: float = 0.5) -> Tensor:
    if alpha <= 0:
        return away * 0 + 1
    taper = min(alpha, 1)
    return 0.5 + 0.5 * op.Cos(op.Max(away - (1 - taper), 0.0) * (math.pi / taper))


# Each takes the distance from the middle, which is 1 at the ends, and the number of steps from end to end.
_SHAPES: Mapping[str, Callable[..., Tensor]] = {
    "boxcar": _cosines(1.0),
    "hann": _cosines(0.5, 0.5),
    "hamming": _cosines(0.54, 0.46),
    "blackman": _cosines(0.42, 0.5, 0.08),
    "blackmanharris": _cosines(0.35875, 0.48829, 0.14128, 0.01168),
    "nuttall": _cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411),
    "flattop": _cosines(0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368),
    "bartlett": lambda away, span: 1 - away,
    "triang": lambda away, span: 1 - away * span / (2 * op.Floor(span / 2) + 2),
    "cosine": lambda away, span: op.Cos(away * span / (span + 1) * (math.pi / 2)),
    "gaussian": lambda away, span, std: op.Exp(-((away * span / std) ** 2) / 8),
    "kaiser": lambda away, span, beta: bessel.i(0, beta * op.Sqrt(1 - away * away)) / float(np.i0(beta)),
    "tukey": _tukey,
}


def _window(name: str, length: Index, symmetric: bool, *parameters: float) -> Tensor:
    op.check(op.greater_equal(length, 0), ValueError, "Window length M must be a non-negative integer")
    span = op.Cast(op.maximum(length - int(symmetric), 1), np.float64)
    away = abs(2 * op.Cast(op.arange(length), np.float64) - span) / span
    return op.Where(op.equal(length, 1), 1.0, _SHAPES[name](away, span, *parameters))


def _define_plain(name: str) -> None:
    @library.define(*named(f"signal.windows.{name}"))
    def window(M: Index, sym: bool = True) -> Tensor:
        return _window(name, M, sym)


for _name in _SHAPES.keys() - {"gaussian", "kaiser", "tukey"}:
    _define_plain(_name)


@library.define(*named("signal.windows.gaussian"))
def _gaussian_window(M: Index, std: float, sym: bool = True) -> Tensor:
    return _window("gaussian", M, sym, std)


@library.define(*named("signal.windows.kaiser"))
def _kaiser_window(M: Index, beta: float, sym: bool = True) -> Tensor:
    return _window("kaiser", M, sym, beta)


@library.define(*named("signal.windows.tukey"))
def _tukey_window(M: Index, alpha: float = 0.5, sym: bool = True) -> Tensor:
    return _window("tukey", M, sym, alpha)


@library.define(*named("signal.windows.get_window"))
def _get_window(vm: Interpreter, window: Any, Nx: Index, fftbins: bool = True) -> PyValue:
    [real] = named("signal.get_window")
    name, *parameters = window if isinstance(window, tuple) else (window,)
    if not isinstance(name, str) or name not in _SHAPES:
        return library.call_now(vm, real, (window, Nx, fftbins), {})
    library.call_now(vm, real, (window, 2), {})  # raises if the parameters do not suit the window
    op.check(op.greater(Nx, 0), ValueError, "Nx is not a positive integer")
    return vm.new_array(_window(name, Nx, not fftbins, *parameters))
