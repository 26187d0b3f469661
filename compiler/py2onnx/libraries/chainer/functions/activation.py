"""Activation functions."""

from __future__ import annotations

import chainer.functions as F

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.definitions import implements
from py2onnx.libraries.convention import Number
from py2onnx.ops import Tensor
from py2onnx.parser.interpreter import Interpreter


@implements(F.relu)
def relu(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.Relu(x)


@implements(F.sigmoid)
def sigmoid(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.Sigmoid(x)


@implements(F.tanh)
def tanh(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.Tanh(x)


@implements(F.clipped_relu)
def clipped_relu(vm: Interpreter, x: Tensor, z: Number = 20.0) -> Tensor:
    expect.floats(x)
    if not issubclass(vm.type_of(z), float):
        raise Raised(TypeError("z must be float value"))
    op.check(z > 0, AssertionError, "z must be positive")
    cap = op.tensor(z, x.dtype)
    return op.Min(cap, op.Relu(x)) if vm.gradient else op.Clip(x, 0, cap)  # no gradient at the bounds themselves


@implements(F.relu6)
def relu6(vm: Interpreter, x: Tensor) -> Tensor:
    return clipped_relu(vm, x, 6.0)


@implements(F.crelu)
def crelu(x: Tensor, axis: int = 1) -> Tensor:
    expect.floats(x)
    return op.Relu(op.Concat([x, -x], axis))


@implements(F.elu)
def elu(x: Tensor, alpha: Number = 1.0) -> Tensor:
    expect.floats(x)
    if isinstance(alpha, Tensor):
        return op.Where(x > 0, x, op.Elu(x) * op.tensor(alpha, x.dtype))
    return op.Elu(x, alpha)


@implements(F.hard_sigmoid)
def hard_sigmoid(x: Tensor) -> Tensor:
    expect.floats(x)
    return op.HardSigmoid(x)


@implements(F.leaky_relu)
def leaky_relu(x: Tensor, slope: Number = 0.2) -> Tensor:
    expect.floats(x)
    if isinstance(slope, Tensor):
        return op.Where(x > 0, x, x * op.tensor(slope, x.dtype))
    return op.LeakyRelu(x, slope)


@implements(F.softmax)
def softmax(x: Tensor, axis: int = 1) -> Tensor:
    expect.floats(x)
    return op.Softmax(x, axis)


@implements(F.log_softmax)
def log_softmax(x: Tensor, axis: int = 1) -> Tensor:
    expect.floats(x)
    return op.LogSoftmax(x, axis)


@implements(F.softplus)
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


@implements(F.prelu)
def prelu(x: Tensor, W: Tensor) -> Tensor:
    return op.PRelu(x, _per_channel(x, W))


@implements(F.swish)
def swish(x: Tensor, beta: Tensor) -> Tensor:
    return x * op.Sigmoid(x * _per_channel(x, beta))
