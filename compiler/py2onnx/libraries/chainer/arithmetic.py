"""A Variable's operators. Unlike in NumPy, the other operand takes the Variable's dtype."""

from __future__ import annotations

import functools
from typing import Any

import chainer.functions as F
from chainer import Variable

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Choice, Interpreter, PyValue, is_number


def _is_scalar(value: Any) -> bool:
    return all(is_number(option) for _, option in value.options) if isinstance(value, Choice) else is_number(value)


def _operand(vm: Interpreter, x: Tensor, value: PyValue, floats_only: bool = False) -> Tensor:
    """`value` in the dtype of `x`. With `floats_only`, an array is accepted only beside floats."""
    value = vm.narrow(vm.lift(value))
    if _is_scalar(value):
        return conversions.to_tensor(vm, value, x.dtype)
    if not isinstance(value := vm.settle(value), Array):
        raise Raised(TypeError(f"Value must be a scalar, `numpy.ndarray` or a `Variable`. Actual: {vm.type_of(value)}"))
    other = vm.data(value)
    if other.dtype != x.dtype and issubclass(vm.type_of(value), Variable):
        expect.same_dtype(x, other)
    if floats_only:
        expect.floats(x)
    return other.astype(x.dtype)


@library.define(Variable.__neg__)
def negative(x: Tensor) -> Tensor:
    return op.Neg(x)


@library.define(F.absolute)
def absolute(self: Tensor) -> Tensor:
    expect.floats(self)
    return op.Abs(self)


@library.define(F.add)
def add(vm: Interpreter, x: Tensor, *others: object) -> Tensor:
    if len(others) == 1:
        return op.Add(x, _operand(vm, x, others[0]))
    terms = [x, *(conversions.to_tensor(vm, other) for other in others)]
    expect.same_dtype(*terms)
    return functools.reduce(op.Add, terms)


@library.define(Variable.__sub__)
def subtract(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    return op.Sub(x, _operand(vm, x, rhs))


@library.define(Variable.__rsub__)
def subtract_from(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    return op.Sub(_operand(vm, x, rhs), x)


@library.define(Variable.__mul__)
def multiply(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    return op.Mul(x, _operand(vm, x, rhs, floats_only=True))


@library.define(Variable.__truediv__)
def divide(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    if _is_scalar(vm.narrow(rhs)):
        return multiply(vm, x, vm.binary("truediv", 1.0, rhs))
    return op.Div(x, _operand(vm, x, rhs, floats_only=True))


@library.define(Variable.__rtruediv__)
def divide_into(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    expect.floats(x)
    return op.Div(_operand(vm, x, rhs), x)


@library.define(Variable.__pow__)
def power(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    expect.floats(x)
    return op.power(x, _operand(vm, x, rhs))


@library.define(Variable.__rpow__)
def power_of(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    expect.floats(x)
    return op.Pow(_operand(vm, x, rhs), x)


@library.define(Variable.__matmul__)
def matmul(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    return op.MatMul(x, _operand(vm, x, rhs, floats_only=True))


@library.define(Variable.__rmatmul__)
def matmul_from(vm: Interpreter, x: Tensor, rhs: object) -> Tensor:
    return op.MatMul(_operand(vm, x, rhs, floats_only=True), x)
