"""`scipy.fft`, and the functions of `scipy.fftpack` that have the same meaning.

`overwrite_x` and `workers` only allow SciPy to save memory and time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import fourier
from py2onnx.libraries import spectra
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.library import as_numpy
from py2onnx.libraries.numpy import fft
from py2onnx.libraries.numpy.fft import Axes, in_working_precision
from py2onnx.libraries.scipy.library import library, named
from py2onnx.ops import Tensor

_LONGEST = 2**27  # of a run-time length whose fast neighbour is looked up


def _define(path: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    library.allow_complex(*named(path))
    return library.define(*named(path))


def _fourier(name: str) -> None:
    def compute(x: Tensor, plan: spectra.Plan) -> Tensor:
        spectra.require_distinct(plan)
        return spectra.transform(name, in_working_precision(x), plan) if plan.axes else x

    @_define(f"fft.{name}")
    def of_line(
        x: Tensor,
        n: Index | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: object = None,
    ) -> Tensor:
        return compute(x, spectra.along(x, n, axis, norm))

    def of_several(suffix: str, usual: Axes) -> None:
        @_define(f"fft.{name}{suffix}")
        def modern(
            x: Tensor,
            s: Sizes | None = None,
            axes: Axes = usual,
            norm: str | None = None,
            overwrite_x: bool = False,
            workers: object = None,
        ) -> Tensor:
            return compute(x, spectra.over(x, s, axes, norm))

        def legacy(x: Tensor, shape: Sizes | None = None, axes: Axes = usual, overwrite_x: bool = False) -> Tensor:
            if shape is not None and axes is None and len(shape) != x.ndim:
                raise Raised(ValueError("when given, axes and shape arguments have to be of the same length"))
            return modern(x, shape, axes)

        if name in ("fft", "ifft"):
            _define(f"fftpack.{name}{suffix}")(legacy)

    def legacy_line(x: Tensor, n: Index | None = None, axis: int = -1, overwrite_x: bool = False) -> Tensor:
        return of_line(x, n, axis)

    of_several("2", (-2, -1))
    of_several("n", None)
    if name in ("fft", "ifft"):
        _define(f"fftpack.{name}")(legacy_line)


def _trigonometric(name: str) -> None:
    kind, inverse = name.removeprefix("i"), name.startswith("i")

    def compute(x: Tensor, type_: int, plan: spectra.Plan, orthogonalize: bool | None = None) -> Tensor:
        if type_ not in fourier.INVERSE_TYPES:
            raise Raised(ValueError(f"invalid {kind.upper()} type"))
        spectra.require_distinct(plan)
        type_ = fourier.INVERSE_TYPES[type_] if inverse else type_
        orthogonal = plan.norm == "ortho" if orthogonalize is None else orthogonalize
        x, periods = in_working_precision(x), []
        for position, axis in enumerate(plan.axes):
            length = plan.length(x, position)
            periods.append(fourier.period(kind, type_, length))
            op.check(op.greater(periods[-1], 0), RuntimeError, "zero-length FFT requested")
            x = fourier.trigonometric(fourier.resized(x, axis, length), axis, kind, type_, orthogonal)
        return plan.normalized(x, math.prod(periods), inverse)

    def unscaled(plan: spectra.Plan) -> spectra.Plan:
        """`fftpack` does not divide its inverses by the length."""
        swapped = {None: "forward", "backward": "forward", "forward": "backward"}
        return replace(plan, norm=swapped.get(plan.norm, plan.norm)) if inverse else plan

    @_define(f"fft.{name}")
    def of_line(
        x: Tensor,
        type: int = 2,
        n: Index | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: object = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        return compute(x, type, spectra.along(x, n, axis, norm), orthogonalize)

    @_define(f"fft.{name}n")
    def of_all(
        x: Tensor,
        type: int = 2,
        s: Sizes | None = None,
        axes: Axes = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: object = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        return compute(x, type, spectra.over(x, s, axes, norm), orthogonalize)

    @_define(f"fftpack.{name}")
    def legacy_line(
        x: Tensor,
        type: int = 2,
        n: Index | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
    ) -> Tensor:
        return compute(x, type, unscaled(spectra.along(x, n, axis, norm)))

    @_define(f"fftpack.{name}n")
    def legacy_all(
        x: Tensor,
        type: int = 2,
        shape: Sizes | None = None,
        axes: Axes = None,
        norm: str | None = None,
        overwrite_x: bool = False,
    ) -> Tensor:
        return compute(x, type, unscaled(spectra.over(x, shape, axes, norm)))


for _name in spectra.NAMES:
    _fourier(_name)
for _name in ("dct", "idct", "dst", "idst"):
    _trigonometric(_name)
for _definition in (fft.fftfreq, fft.rfftfreq, fft.fftshift, fft.ifftshift):
    _define(f"fft.{_definition.__name__}")(_definition)


@functools.cache
def _fast_lengths(real: bool) -> np.ndarray:
    """0, and the numbers that have only small prime factors."""
    found = np.array([1])
    for prime in (2, 3, 5) if real else (2, 3, 5, 7, 11):
        found = np.outer(found, prime ** np.arange(int(math.log(_LONGEST, prime)) + 2)).ravel()
        found = found[found <= _LONGEST]
    return np.append(found, 0)


def _fast_length(target: Index, real: bool, above: bool) -> Any:
    op.check(op.greater_equal(target, 0), ValueError, "Target length must be positive")
    op.check(op.less_equal(target, _LONGEST), ValueError, f"a graph finds fast lengths only up to {_LONGEST}")
    lengths = op.tensor(_fast_lengths(real))
    if above:
        return Tensor(op.ReduceMin(op.Where(lengths >= target, lengths, _LONGEST), keepdims=0).value, weak=True)
    return Tensor(op.ReduceMax(op.Where(lengths <= target, lengths, 0), keepdims=0).value, weak=True)


@library.define(*named("fft.next_fast_len"), wrap=as_numpy)
def _next_fast_len(target: Index, real: bool = False) -> Any:
    return _fast_length(target, real, above=True)


@library.define(*named("fft.prev_fast_len"), wrap=as_numpy)
def _prev_fast_len(target: Index, real: bool = False) -> Any:
    return _fast_length(target, real, above=False)


@library.define(*named("fftpack.next_fast_len"), wrap=as_numpy)
def _legacy_next_fast_len(target: Index) -> Any:
    return _fast_length(target, real=True, above=True)
