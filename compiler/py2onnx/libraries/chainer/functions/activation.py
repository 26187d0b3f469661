"""Activation functions."""

from __future__ import annotations

import chainer.functions as F

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Number
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


@library.define(F.relu)
def relu(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.Relu(x)


@library.define(F.sigmoid)
def sigmoid(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.Sigmoid(x)


@library.define(F.tanh)
def tanh(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.Tanh(x)


@library.define(F.clipped_relu)
def clipped_relu(vm: Interpreter, x: Tensor, z: Number = 20.0) -> Tensor:
    expect.floats(x)
    if not issubclass(vm.type_of(z), float):
        raise Raised(TypeError("z must be float value"))
    op.check(z > 0, AssertionError, "z must be positive")
    cap = op.tensor(z, x.dtype)
    return op.Min(cap, op.Relu(x)) if vm.gradient else op.Clip(x, 0, cap)  # no gradient at the bounds themselves


@library.define(F.relu6)
def relu6(vm: Interpreter, x: Tensor) -> Tensor:
    return clipped_relu(vm, x, 6.0)


@library.define(F.crelu)
def crelu(x: Tensor, axis: int = 1) -> Tensor:
    expect.floats(x)
    return op.Relu(op.Concat([x, -x], axis))


@library.define(F.elu)
def elu(x: Tensor, alpha: Number = 1.0) -> Tensor:
    expect.floats(x)
    if isinstance(alpha, Tensor):
        return op.Where(x > 0, x, op.Elu(x) * op.tensor(alpha, x.dtype))
    return op.Elu(x, alpha)


@library.define(F.hard_sigmoid)
def hard_sigmoid(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.HardSigmoid(x)


@library.define(F.leaky_relu)
def leaky_relu(x: Tensor, slope: Number = 0.2) -> Tensor:
    expect.floats(x)
    if isinstance(slope, Tensor):
        return op.Where(x > 0, x, x * op.tensor(slope, x.dtype))
    return op.LeakyRelu(x, slope)


@library.define(F.softmax)
def softmax(x: Tensor, axis: int = 1) -> Tensor:
    expect.floats(x)
    return op.Softmax(x, axis)


@library.define(F.log_softmax)
def log_softmax(x: Tensor, axis: int = 1) -> Tensor:
    expect.floats(x)
    return op.LogSoftmax(x, axis)


@library.define(F.softplus)
def softplus(x: Tensor, beta: Number = 1.0) -> Tensor:
    expect.floats(x)
    sharpness = op.tensor(beta, x.dtype)
    return op.Softplus(x * sharpness) / sharpness


def _per_channel(x: Tensor, parameter: Tensor) -> Tensor:
    """A parameter for the axes after the first, made to broadcast over the rest."""
    expect.floats(x, parameter)
    expect.that(x.ndim > parameter.ndim, "an input of higher rank than its parameter", x.ndim)
    for axis, size in enumerate(parameter.shape, 1):
        expect.size(x, axis, size)
    return op.Unsqueeze(parameter, range(parameter.ndim, x.ndim - 1)) if parameter.ndim else parameter


@library.define(F.prelu)
def prelu(x: Tensor, W: Tensor) -> Tensor:
    return op.PRelu(x, _per_channel(x, W))


@library.define(F.swish)
def swish(x: Tensor, beta: Tensor) -> Tensor:
    return x * op.Sigmoid(x * _per_channel(x, beta))
