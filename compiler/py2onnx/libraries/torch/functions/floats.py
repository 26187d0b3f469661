"""Functions that look at how a number is stored, or treat NaN and infinity in their own way; and divisors."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elementary
from py2onnx.kernels.axes import every
from py2onnx.libraries.torch import records
from py2onnx.libraries.torch.dtypes import floating, promote, require_floats, require_same
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor, signs
from py2onnx.parser.interface import PyValue


def _integers(*operands: Tensor) -> list[Tensor]:
    xs = promote(*operands)
    if xs[0].dtype.kind not in "iu":
        raise Raised(RuntimeError(f"gcd and lcm are not implemented for {xs[0].dtype}"))
    return xs


def _define_pair(names: str, convert: Callable[..., list[Tensor]], kernel: elementary.Kernel) -> None:
    @library.define(*native(*names.split()))
    def function(input: Tensor, other: Tensor) -> Tensor:
        return op.tensor(kernel(*convert(input, other)))


_LN2 = math.log(2)
_define_pair("atan2 arctan2", floating, elementary.arctan2)
_define_pair("hypot", floating, elementary.in_float64(elementary.hypot))
_define_pair("copysign", floating, signs.copy_sign)
_define_pair("nextafter", floating, elementary.nextafter)
_define_pair("logaddexp", floating, elementary.logaddexp)
_define_pair(
    "logaddexp2", floating, elementary.in_float64(lambda a, b: elementary.logaddexp(a * _LN2, b * _LN2) / _LN2)
)
_define_pair("ldexp", floating, elementary.in_float64(lambda x, exponent: x * op.Pow(2.0, exponent)))
_define_pair("fmax", promote, elementary.ignoring_nan(op.Max))
_define_pair("fmin", promote, elementary.ignoring_nan(op.Min))
_define_pair("gcd", _integers, elementary.gcd)
_define_pair("lcm", _integers, lambda a, b: abs(a // elementary.gcd(a, b) * b))


@library.define(*native("float_power"))
def float_power(input: Tensor, exponent: Tensor) -> Tensor:
    return op.Pow(op.Cast(input, np.float64), op.Cast(exponent, np.float64))


@library.define(*native("heaviside"))
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    require_same(input, values)
    return op.Where(op.equal(input, 0), values, op.Cast(input > 0, input.dtype))


@library.define(*native("frac"))
def fraction(input: Tensor) -> Tensor:
    require_floats("frac", input)
    return input - elementary.trunc(input)


@library.define(*native("frexp"))
def frexp(input: Tensor) -> tuple[Tensor, ...]:
    require_floats("frexp", input)
    mantissa, exponent = elementary.frexp(input)
    return records.named("frexp", mantissa, op.Cast(exponent, np.int32))


@library.define(*native("signbit"))
def signbit(input: Tensor) -> Tensor:
    return signs.sign_bit(input) if input.dtype.kind == "f" else input < 0


@library.define(*native("isposinf"))
def is_positive_infinity(input: Tensor) -> Tensor:
    return elementary.is_inf(input) & (input > 0)


@library.define(*native("isneginf"))
def is_negative_infinity(input: Tensor) -> Tensor:
    return elementary.is_inf(input) & (input < 0)


@library.define(*native("nan_to_num"))
def nan_to_num(
    input: Tensor, nan: Tensor | None = None, posinf: Tensor | None = None, neginf: Tensor | None = None
) -> Tensor:
    if input.dtype.kind != "f":
        return input
    largest = np.finfo(input.dtype).max

    def either(given: Tensor | None, default: op.Operand) -> Tensor:
        return op.Cast(default if given is None else given, input.dtype)

    finite = op.Where(op.IsInf(input), op.Where(input > 0, either(posinf, largest), either(neginf, -largest)), input)
    return op.Where(op.IsNaN(input), either(nan, 0), finite)


@library.define(*native("isclose"))
def isclose(
    input: Tensor, other: Tensor, rtol: Tensor | None = None, atol: Tensor | None = None, equal_nan: bool = False
) -> Tensor:
    require_same(input, other)
    a, b = floating(input, other)
    distance, size = abs(a - b), abs(b)
    relative, absolute = (
        op.Cast(x, size.dtype) for x in (1e-5 if rtol is None else rtol, 1e-8 if atol is None else atol)
    )
    op.check((relative >= 0) & (absolute >= 0), RuntimeError, "rtol and atol must be greater than or equal to zero")
    close = op.Equal(input, other) | (elementary.is_finite(distance) & (distance <= absolute + relative * size))
    return close | (op.IsNaN(a) & op.IsNaN(b)) if equal_nan else close


@library.define(*native("allclose"))
def allclose(
    input: Tensor, other: Tensor, rtol: Tensor | None = None, atol: Tensor | None = None, equal_nan: bool = False
) -> PyValue:
    return op.known(Tensor(every(isclose(input, other, rtol, atol, equal_nan)).value, weak=True))
