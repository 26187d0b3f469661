"""Python's `complex` and `cmath` on run-time numbers, with Python's errors."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import complex_pairs as pairs
from py2onnx.kernels.elementary import is_finite
from py2onnx.libraries import conversions
from py2onnx.libraries.python.common import is_scalar, methods, weak
from py2onnx.libraries.python.library import library
from py2onnx.ops import Tensor
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Interpreter, PyValue, Text

_Builder = Callable[..., Any]


def _number(vm: Interpreter, value: PyValue) -> Tensor:
    """A scalar, or an object that converts to one, as complex128."""
    if is_scalar(vm, value):
        return conversions.to_tensor(vm, value).astype(np.complex128)
    if isinstance(value, (str, bytes, Text)):
        raise Raised(TypeError("must be a number, not str"))
    if parser.lookup(vm, vm.type_of(value), "__complex__") is not None:
        return _number(vm, vm.settle(parser.special(vm, "__complex__", value)))
    return _number(vm, vm.settle(vm.call(float, value)))


def _in_range(vm: Interpreter, result: Tensor, *operands: Tensor) -> Tensor:
    excused = op.Max(*(~is_finite(z) for z in operands))
    vm.check(~op.IsInf(result) | excused, OverflowError, "math range error")
    return result


def _divide(vm: Interpreter, a: Tensor, b: Tensor) -> Tensor:
    vm.check(b.astype(bool), ZeroDivisionError, "complex division by zero")
    return a / b


def _power(vm: Interpreter, a: Tensor, b: Tensor) -> Tensor:
    defined = a.astype(bool) | (op.equal(op.Imag(b), 0) & ~(op.Real(b) < 0))
    vm.check(defined, ZeroDivisionError, "zero to a negative or complex power")
    return _in_range(vm, a**b, a, b)


_BINARY: dict[str, _Builder] = {
    "add": lambda vm, a, b: a + b,
    "sub": lambda vm, a, b: a - b,
    "mul": lambda vm, a, b: a * b,
    "truediv": _divide,
    "pow": _power,
    "eq": lambda vm, a, b: op.equal(a, b),
    "ne": lambda vm, a, b: op.not_equal(a, b),
}


def _binary(name: str, build: _Builder | None, reflected: bool) -> None:
    @library.define(*methods(f"__{'r' * reflected}{name}__", complex))
    def method(vm: Interpreter, self: PyValue, other: PyValue, /) -> PyValue:
        if build is None or not issubclass(vm.type_of(other), (int, float, complex)):
            return NotImplemented
        a, b = _number(vm, self), _number(vm, other)
        return weak(build(vm, b, a) if reflected else build(vm, a, b))


for _name, _build in _BINARY.items():
    _binary(_name, _build, reflected=False)
    if _name not in ("eq", "ne"):
        _binary(_name, _build, reflected=True)
for _name in ("lt", "le", "gt", "ge"):
    _binary(_name, None, reflected=False)


def _function(*targets: Any) -> Callable[[_Builder], _Builder]:
    """Define `targets` by a builder that takes `vm` and complex128 scalars."""

    def decorate(build: _Builder) -> _Builder:
        @library.define(*targets)
        def run(vm: Interpreter, *args: PyValue) -> PyValue:
            if callable(targets[0]) and vm.is_known(*args):
                return vm.call_now(targets[0], args)
            result = build(vm, *(_number(vm, x) for x in args))
            return tuple(map(weak, result)) if isinstance(result, tuple) else weak(result)

        return build

    return decorate


def _total(target: Any, build: Callable[[Tensor], Tensor]) -> None:
    _function(target)(lambda vm, z: build(z))


def _growing(target: Any, build: Callable[[Tensor], Tensor]) -> None:
    _function(target)(lambda vm, z: _in_range(vm, build(z), z))


def _with_poles(target: Any, build: Callable[[Tensor], Tensor], *poles: complex) -> None:
    @_function(target)
    def run(vm: Interpreter, z: Tensor) -> Tensor:
        vm.check(op.Min(*(op.not_equal(z, pole) for pole in poles)), ValueError, "math domain error")
        return build(z)


def _phase(z: Tensor) -> Tensor:
    return pairs.angle(pairs.split(z))


_total(vars(complex)["real"], op.Real)
_total(vars(complex)["imag"], op.Imag)
_total(complex.conjugate, op.conjugate)
_total(complex.__neg__, op.Neg)
_total(complex.__pos__, op.Identity)
_total(complex.__complex__, op.Identity)
_total(complex.__bool__, lambda z: z.astype(bool))
_total(cmath.phase, _phase)
_total(cmath.isnan, op.IsNaN)
_total(cmath.isinf, op.IsInf)
_total(cmath.isfinite, is_finite)
for _name in ("sqrt", "tan", "tanh", "asin", "acos", "asinh", "acosh"):
    _total(getattr(cmath, _name), getattr(op, _name.capitalize()))
for _name in ("exp", "sin", "cos", "sinh", "cosh"):
    _growing(getattr(cmath, _name), getattr(op, _name.capitalize()))
_growing(complex.__abs__, op.Abs)
_with_poles(cmath.atan, op.Atan, 1j, -1j)
_with_poles(cmath.atanh, op.Atanh, 1, -1)
_with_poles(cmath.log10, lambda z: op.Log(z) / math.log(10), 0)


@_function(cmath.log)
def _log(vm: Interpreter, z: Tensor, base: Tensor | None = None) -> Tensor:
    vm.check(z.astype(bool), ValueError, "math domain error")
    if base is None:
        return op.Log(z)
    vm.check(op.not_equal(base, 1), ValueError, "math domain error")
    vm.check(base.astype(bool), ValueError, "math domain error")
    return op.Log(z) / op.Log(base)


@_function(cmath.polar)
def _polar(vm: Interpreter, z: Tensor) -> tuple[Tensor, Tensor]:
    return _in_range(vm, abs(z), z), _phase(z)


@library.inline(cmath.rect, on_known="call")
def _rect(r: float, phi: float, /) -> complex:
    return complex(r * math.cos(phi), r * math.sin(phi))


@library.inline(cmath.isclose, on_known="call")
def _isclose(a: complex, b: complex, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = complex(a), complex(b)
    if a == b:
        return True
    return not (cmath.isinf(a) or cmath.isinf(b)) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)


@library.define(complex)
def to_complex(vm: Interpreter, real: PyValue = 0, imag: PyValue = None) -> PyValue:
    given = (real,) if imag is None else (real, imag)
    if vm.is_known(*given) or isinstance(real, Text):
        return vm.call_now(complex, given)
    if imag is None:
        return weak(_number(vm, real))
    a, b = (pairs.split(_number(vm, x)) for x in given)
    first_is_real, second_is_real = (not issubclass(vm.type_of(x), (complex, np.complexfloating)) for x in given)
    return weak(op.Complex(a.re if second_is_real else a.re - b.im, b.re if first_is_real else b.re + a.im))


@library.define(*methods("imag", int, float))
def _no_imaginary_part(vm: Interpreter, self: PyValue, /) -> PyValue:
    return 0.0 if issubclass(vm.type_of(self), float) else 0
