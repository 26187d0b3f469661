"""What the Fourier transforms of NumPy, SciPy and PyTorch share: their names, axes, lengths and normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import fourier
from py2onnx.kernels.axes import at
from py2onnx.kernels.fourier import Length
from py2onnx.ops import Tensor

NAMES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
FROM_REAL, TO_REAL = ("rfft", "ihfft"), ("irfft", "hfft")


@dataclass(frozen=True)
class Plan:
    """The axes that a call transforms, and the length asked for each: None where it is left to the default."""

    axes: Sequence[int]
    lengths: Sequence[Length | None]
    norm: str | None = None
    error: type[Exception] = ValueError

    def length(self, x: Tensor, position: int, is_half: bool = False) -> Length:
        given, size = self.lengths[position], x.size_of(self.axes[position])
        length: Length = op.known(given if given is not None else 2 * (size - 1) if is_half else size)
        op.check(op.greater(length, 0), self.error, "invalid number of data points specified")
        return length

    def normalized(self, y: Tensor, points: Length, inverse: bool) -> Tensor:
        if self.norm not in (None, "backward", "ortho", "forward"):
            raise Raised(self.error(f'invalid norm {self.norm!r}; it should be "backward", "ortho" or "forward"'))
        if self.norm == "ortho":
            return fourier.scaled(y, op.Sqrt(op.divide(1, points)))
        return y if inverse == (self.norm == "forward") else fourier.scaled(y, op.divide(1, points))


def along(x: Tensor, length: Length | None, axis: int, norm: str | None, error: type[Exception] = ValueError) -> Plan:
    return Plan([op.normalize_axis(axis, x.ndim)], [length], norm, error)


def over(
    x: Tensor,
    lengths: Sequence[Length] | None,
    axes: Sequence[int] | int | None,
    norm: str | None,
    error: type[Exception] = ValueError,
) -> Plan:
    """Without `axes`, they are the last ones. A length of -1 is that of the axis."""
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    places = [op.normalize_axis(axis, x.ndim) for axis in (axes if hasattr(axes, "__iter__") else [axes])]
    if lengths is None:
        return Plan(places, [None] * len(places), norm, error)
    if len(lengths) != len(places):
        raise Raised(error("the shape and the axes have different lengths"))
    whole = [op.where(op.equal(length, -1), x.size_of(axis), length) for length, axis in zip(lengths, places)]
    return Plan(places, whole, norm, error)


def require_distinct(plan: Plan) -> None:
    if len(set(plan.axes)) < len(plan.axes):
        raise Raised(plan.error("all axes must be unique"))


def transform(name: str, x: Tensor, plan: Plan) -> Tensor:
    """The transform that has one of the `NAMES`, of floats or complex numbers. Only the last axis is a real one."""
    inverse, last = name.startswith("i"), len(plan.axes) - 1
    sign = 1 if inverse else -1
    if name in FROM_REAL and x.is_complex:
        raise Raised((TypeError if plan.error is ValueError else plan.error)(f"{name} expects real input"))
    if not plan.axes and name in (*FROM_REAL, *TO_REAL):
        raise Raised(plan.error("at least one axis must be transformed"))
    lengths = [plan.length(x, position, name in TO_REAL and position == last) for position in range(last + 1)]
    for position in range(last + 1)[:: 1 if name in TO_REAL else -1]:
        axis, length = plan.axes[position], lengths[position]
        if position == last and name in TO_REAL:
            x = fourier.to_real(x, axis, length, sign)
        else:
            compute = fourier.of_real if position == last and name in FROM_REAL else fourier.transform
            x = compute(fourier.resized(x, axis, length), axis, sign)
    return plan.normalized(x, math.prod(lengths), inverse)


def frequencies(count: Length, spacing: Tensor | float, one_sided: bool) -> Tensor:
    """Those of the terms of a transform of `count` samples, in float64."""
    index = op.arange(count // 2 + 1 if one_sided else count)
    signed = index if one_sided else op.Where(2 * index < count, index, index - count)
    return signed * op.divide(1.0, op.multiply(count, spacing))


def shifted(x: Tensor, axes: Sequence[int] | int | None, inverse: bool) -> Tensor:
    """With the frequency 0 moved to the middle, or back from there."""
    for axis in over(x, None, axes, None).axes:
        cut = (x.size_of(axis) + (not inverse)) // 2
        x = op.Reshape(op.Concat([at(x, axis, slice(cut, None)), at(x, axis, slice(cut))], axis), x.shape)
    return x
