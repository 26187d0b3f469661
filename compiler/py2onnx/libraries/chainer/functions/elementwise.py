"""Elementwise mathematics."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels import elementary
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Number
from py2onnx.libraries.slopes import held_constant, with_slope
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def of_floats(target: Any, formula: Callable[[Tensor], Tensor]) -> Any:
    @library.define(target)
    def function(x: Tensor) -> Tensor:
        expect.floats(x)
        return formula(x)

    return function


def _stepwise(target: Any, formula: Callable[[Tensor], Tensor]) -> Any:
    @library.define(target)
    def function(vm: Interpreter, x: Tensor) -> Tensor:
        return formula(held_constant(vm, x))

    return function


def via_numpy(vm: Interpreter, function: PyValue, *xs: Tensor) -> Tensor:
    return conversions.to_tensor(vm, vm.call(function, *(vm.new_array(held_constant(vm, x)) for x in xs)))


of_floats(F.exp, op.Exp)
of_floats(F.log, op.Log)
of_floats(F.log2, lambda x: op.Log(x) / math.log(2))
of_floats(F.log10, lambda x: op.Log(x) / math.log(10))
of_floats(F.sqrt, op.Sqrt)
of_floats(F.rsqrt, lambda x: op.Reciprocal(op.Sqrt(x)))
of_floats(F.square, lambda x: x * x)
of_floats(F.sin, op.Sin)
of_floats(F.cos, op.Cos)
of_floats(F.tan, op.Tan)
of_floats(F.arcsin, op.Asin)
of_floats(F.arccos, op.Acos)
of_floats(F.arctan, op.Atan)
of_floats(F.sinh, op.Sinh)
of_floats(F.cosh, op.Cosh)
of_floats(F.arctanh, op.Atanh)
of_floats(F.erf, op.Erf)
_stepwise(F.floor, op.Floor)
_stepwise(F.ceil, op.Ceil)
_stepwise(F.sign, op.Sign)
_stepwise(F.fix, elementary.trunc)


@library.define(F.expm1)
def expm1(vm: Interpreter, x: Tensor) -> Tensor:
    expect.floats(x)
    return with_slope(vm, elementary.expm1(x), (x, lambda: op.Exp(x)))


@library.define(F.log1p)
def log1p(vm: Interpreter, x: Tensor) -> Tensor:
    expect.floats(x)
    return with_slope(vm, elementary.log1p(x), (x, lambda: 1 / (1 + x)))


@library.define(F.arctan2)
def arctan2(vm: Interpreter, x1: Tensor, x2: Tensor) -> Tensor:
    expect.floats(x1)
    expect.floats(x2)
    slopes = (x1, lambda: x2 / (x1 * x1 + x2 * x2)), (x2, lambda: -x1 / (x1 * x1 + x2 * x2))
    return with_slope(vm, via_numpy(vm, np.arctan2, x1, x2), *slopes)


@library.define(F.fmod)
def fmod(vm: Interpreter, x: Tensor, divisor: Tensor) -> Tensor:
    expect.floats(x, divisor)
    quotient = x / divisor
    slopes = (x, lambda: op.tensor(1, x.dtype)), (divisor, lambda: -op.Sign(quotient) * op.Floor(abs(quotient)))
    return with_slope(vm, op.Mod(x, divisor, fmod=1), *slopes)


@library.define(F.maximum)
def maximum(x1: Tensor, x2: Tensor) -> Tensor:
    expect.floats(x1, x2)
    return op.Max(x1, x2)


@library.define(F.minimum)
def minimum(x1: Tensor, x2: Tensor) -> Tensor:
    expect.floats(x1, x2)
    return op.Min(x1, x2)


@library.define(F.clip)
def clip(x: Tensor, x_min: Number | None, x_max: Number | None) -> Tensor:
    expect.floats(x)
    if x_min is None and x_max is None:
        raise Raised(ValueError("must set either max or min"))
    if x_min is not None and x_max is not None:
        op.check(op.less(x_min, x_max), ValueError, "x_min must be less than x_max.")
    low, high = (None if bound is None else op.tensor(bound, x.dtype) for bound in (x_min, x_max))
    return op.Clip(x, low, high)


@library.define(F.linear_interpolate)
def linear_interpolate(p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    expect.floats(p, x, y)
    expect.same_shape(p, x, y)
    return p * x + (1 - p) * y
