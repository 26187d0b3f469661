"""`numpy.fft`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.libraries import spectra
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.numpy.casting import inexact
from py2onnx.libraries.numpy.library import library
from py2onnx.ops import Tensor

Axes: TypeAlias = Sequence[int] | int | None


def in_working_precision(x: Tensor) -> Tensor:
    return op.Cast(x, np.float32) if x.dtype == np.float16 else inexact(x)


def _transform(name: str, a: Tensor, plan: spectra.Plan) -> Tensor:
    if len(set(plan.axes)) < len(plan.axes):
        raise Refusal("a Fourier transform that repeats an axis is not supported", "make one call for each")
    result = spectra.transform(name, in_working_precision(a), plan)
    return (
        op.Cast(result, a.dtype) if a.dtype == np.float16 and len(plan.axes) == 1 and not result.is_complex else result
    )


def _define(name: str) -> None:
    def of_line(a: Tensor, n: Index | None = None, axis: int = -1, norm: str | None = None, out: None = None) -> Tensor:
        return _transform(name, a, spectra.along(a, n, axis, norm))

    def of_plane(
        a: Tensor, s: Sizes | None = None, axes: Axes = (-2, -1), norm: str | None = None, out: None = None
    ) -> Tensor:
        return _transform(name, a, spectra.over(a, s, axes, norm))

    def of_all(
        a: Tensor, s: Sizes | None = None, axes: Axes = None, norm: str | None = None, out: None = None
    ) -> Tensor:
        return of_plane(a, s, axes, norm)

    definitions: dict[str, Callable[..., Tensor]] = {"": of_line, "2": of_plane, "n": of_all}
    for suffix, definition in definitions.items():
        if target := getattr(np.fft, name + suffix, None):
            library.define(target, on_known="call")(definition)
            library.allow_complex(target)


for _name in spectra.NAMES:
    _define(_name)


def _frequencies(n: Index, d: Tensor | None, one_sided: bool) -> Tensor:
    op.check(op.not_equal(n, 0), ZeroDivisionError, "float division by zero")
    if d is not None and d.weak:
        op.check(op.not_equal(d, 0), ZeroDivisionError, "float division by zero")
    op.check(op.greater(n, 0) | one_sided, ValueError, "negative dimensions are not allowed")
    return spectra.frequencies(n, 1.0 if d is None else d, one_sided)


@library.define(np.fft.fftfreq)
def fftfreq(n: Index, d: Tensor | None = None) -> Tensor:
    return _frequencies(n, d, one_sided=False)


@library.define(np.fft.rfftfreq)
def rfftfreq(n: Index, d: Tensor | None = None) -> Tensor:
    return _frequencies(n, d, one_sided=True)


@library.define(np.fft.fftshift)
def fftshift(x: Tensor, axes: Axes = None) -> Tensor:
    return spectra.shifted(x, axes, inverse=False)


@library.define(np.fft.ifftshift)
def ifftshift(x: Tensor, axes: Axes = None) -> Tensor:
    return spectra.shifted(x, axes, inverse=True)


library.allow_complex(np.fft.fftshift, np.fft.ifftshift)
