"""`math` on run-time floats, with Python's errors. `floor`, `ceil` and `trunc` are among the numbers' conversions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elementary, special
from py2onnx.libraries.python import numbers
from py2onnx.libraries.python.common import weak
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor, signs
from py2onnx.ops.emission import producer
from py2onnx.parser.interface import Interpreter, PyValue, Text

_Builder = Callable[..., Any]


def _real(*targets: Any) -> Callable[[_Builder], _Builder]:
    """Define `targets` by a builder that takes `vm` and float64 scalars."""

    def decorate(build: _Builder) -> _Builder:
        @library.define(*targets)
        def run(vm: Interpreter, *args: PyValue) -> PyValue:
            if vm.is_known(*args):
                return vm.call_now(targets[0], args)
            if any(isinstance(x, (str, bytes, Text)) for x in args):
                raise Raised(TypeError("must be real number, not str"))
            return weak(build(vm, *(op.tensor(vm.settle(vm.call(float, x)), np.float64) for x in args)))

        return run

    return decorate


def _unless(vm: Interpreter, outside: Tensor) -> None:
    vm.check(op.Not(outside), ValueError, "math domain error")


def _in_range(vm: Interpreter, x: Tensor, result: Tensor) -> Tensor:
    vm.check(~op.IsInf(result) | op.IsInf(x), OverflowError, "math range error")
    return result


def _before_cast(x: Tensor) -> Tensor:
    """The int that `x` was, if any: a size is known not to be negative."""
    source = producer(x, "Cast")
    return source[0] if source and source[0].dtype == np.int64 else x


def _unary(target: Any, build: Callable[[Tensor], Tensor], outside: Any = None, grows: bool = False) -> _Builder:
    def run(vm: Interpreter, x: Tensor) -> Tensor:
        if outside:
            _unless(vm, outside(_before_cast(x)))
        return _in_range(vm, x, build(x)) if grows else build(x)

    return _real(target)(run)


def _exact_at_powers(x: Tensor, base: float, rough: Tensor, exact: Callable[[Tensor], Tensor]) -> Tensor:
    """A logarithm is often rounded up or down next, so at the powers of its base it must be exactly Python's."""
    exponent = op.Round(rough)
    return op.Where(op.Equal(op.Pow(base, exponent), x), exact(exponent), rough)


def _logarithm(base: float) -> Callable[[Tensor], Tensor]:
    return lambda x: _exact_at_powers(x, base, op.Log(x) / math.log(base), op.Identity)


@_real(math.log)
def log(vm: Interpreter, x: Tensor, base: Tensor | None = None) -> Tensor:
    _unless(vm, x <= 0)
    if base is None:
        return op.Log(x)
    _unless(vm, base <= 0)
    vm.check(op.not_equal(base, 1), ZeroDivisionError, "float division by zero")
    rough = op.Log(x) / op.Log(base)
    if base.const is None or not 1 < float(base) < 2**15:
        return rough
    radix = float(base)
    table = np.array([math.log(radix**power, radix) for power in range(64)])

    def from_table(exponent: Tensor) -> Tensor:
        listed = (exponent >= 0) & (exponent < len(table))
        return op.Where(listed, op.Gather(table, op.Where(listed, exponent, 0).astype(np.int64)), rough)

    return _exact_at_powers(x, radix, rough, from_table)


@_real(math.copysign)
def copy_sign(vm: Interpreter, x: Tensor, y: Tensor) -> Tensor:
    return signs.copy_sign(x, y)


@_real(math.atan2)
def atan2(vm: Interpreter, y: Tensor, x: Tensor) -> Tensor:
    return elementary.arctan2(y, x)


@_real(math.hypot)
def hypot(vm: Interpreter, *sides: Tensor) -> Tensor:
    largest = op.Max(*map(abs, sides))
    # Scaling rounds, so it is kept for the sizes whose squares would overflow or vanish.
    scale = op.Where(largest > 1e150, 2.0**600, op.Where(largest < 1e-150, 2.0**-600, 1.0))
    return op.Sqrt(functools.reduce(op.Add, [(side / scale) ** 2 for side in sides])) * scale


@_real(math.fmod)
def fmod(vm: Interpreter, x: Tensor, y: Tensor) -> Tensor:
    _unless(vm, op.IsInf(x) | op.Equal(y, 0))
    return op.Mod(x, y, fmod=1)


@_real(math.modf)
def modf(vm: Interpreter, x: Tensor) -> PyValue:
    whole = elementary.trunc(x)
    return weak(op.Where(op.IsInf(x), 0.0, x - whole)), weak(whole)


@_real(math.pow)
def power(vm: Interpreter, x: Tensor, y: Tensor) -> PyValue:
    return numbers.float_power(vm, weak(x), weak(y), at_zero=ValueError)


@_real(math.ldexp)
def ldexp(vm: Interpreter, x: Tensor, exponent: Tensor) -> Tensor:
    half = op.Floor(exponent / 2)
    return _in_range(vm, x, x * op.Pow(2.0, half) * op.Pow(2.0, exponent - half))


_unary(math.sqrt, op.Sqrt, lambda x: x < 0)
_unary(math.cbrt, elementary.cbrt)
_unary(math.exp, op.Exp, grows=True)
_unary(math.exp2, lambda x: op.Pow(2.0, x), grows=True)
_unary(math.expm1, elementary.expm1, grows=True)
_unary(math.log2, _logarithm(2.0), lambda x: x <= 0)
_unary(math.log10, _logarithm(10.0), lambda x: x <= 0)
_unary(math.log1p, elementary.log1p, lambda x: x <= -1)
_unary(math.sin, op.Sin, op.IsInf)
_unary(math.cos, op.Cos, op.IsInf)
_unary(math.tan, op.Tan, op.IsInf)
_unary(math.asin, op.Asin, lambda x: abs(x) > 1)
_unary(math.acos, op.Acos, lambda x: abs(x) > 1)
_unary(math.atan, op.Atan)
_unary(math.sinh, op.Sinh, grows=True)
_unary(math.cosh, op.Cosh, grows=True)
_unary(math.tanh, op.Tanh)
_unary(math.asinh, op.Asinh)
_unary(math.acosh, op.Acosh, lambda x: x < 1)
_unary(math.atanh, op.Atanh, lambda x: abs(x) >= 1)
_unary(math.erf, op.Erf)
_unary(math.erfc, special.erfc)
_unary(math.lgamma, lambda x: op.Where(op.IsInf(x), np.inf, special.lgamma(x)), special.is_pole, grows=True)
_unary(math.gamma, special.gamma, special.is_pole, grows=True)
_unary(math.fabs, op.Abs)
_unary(math.degrees, lambda x: x * (180 / math.pi))
_unary(math.radians, lambda x: x * (math.pi / 180))
_unary(math.isnan, op.IsNaN)
_unary(math.isinf, op.IsInf)
_unary(math.isfinite, lambda x: abs(x) < np.inf)


@library.inline(math.isclose, on_known="call")
def _is_close(a: Any, b: Any, *, rel_tol: float = 1e-09, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    gap = abs(a - b)
    return bool((a == b) | ((gap < math.inf) & ((gap <= rel_tol * max(abs(a), abs(b))) | (gap <= abs_tol))))


@library.inline(math.fsum, on_known="call")
def _careful_sum(iterable: Any, /) -> float:
    """Keeps what each addition rounds away, so it is as good as a sum in twice the precision."""
    total = lost = 0.0
    for item in iterable:
        term = float(item)
        after = total + term
        kept = after - total
        total, lost = after, lost + ((total - (after - kept)) + (term - kept))
    return total + lost if math.isfinite(total) else total


@library.inline(math.dist, on_known="call")
def _distance(p: Any, q: Any, /) -> float:
    return math.sqrt(sum([(float(a) - float(b)) ** 2 for a, b in zip(p, q, strict=True)], 0.0))


@library.inline(*([math.sumprod] if hasattr(math, "sumprod") else []), on_known="call")
def _sum_of_products(p: Any, q: Any, /) -> Any:
    return sum(a * b for a, b in zip(p, q, strict=True))
