"""Activation functions. In a gradient graph, those with kinks are spelled out: autograd picks its own side of each."""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.convention import Number
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import along, axis_of, like, require
from py2onnx.libraries.torch.dtypes import DType, require_floats
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter

_SOFTPLUS_IS_LINEAR = 20  # from here on, float32 cannot tell softplus from its argument


@library.define(*native("softmax", "special.softmax"))
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = dtypes.cast(input, dtype)
    require_floats("softmax", x)
    return like(x, op.Softmax(*along(x, dim)))


@library.define(*native("log_softmax", "special.log_softmax"))
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = dtypes.cast(input, dtype)
    require_floats("log_softmax", x)
    return like(x, op.LogSoftmax(*along(x, dim)))


@library.define(*native("silu"))
def silu(input: Tensor) -> Tensor:
    require_floats("silu", input)
    return input * op.Sigmoid(input)


@library.define(*native("gelu"))
def gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    """In the order of operations that ONNX Runtime fuses."""
    require_floats("gelu", input)
    if approximate == "none":
        return input * (op.Erf(input / math.sqrt(2)) + 1) * 0.5
    if approximate != "tanh":
        raise Raised(RuntimeError("approximate argument must be either none or tanh."))
    return input * 0.5 * (op.Tanh((input + op.Pow(input, 3.0) * 0.044715) * math.sqrt(2 / math.pi)) + 1)


@library.define(*native("glu"))
def glu(input: Tensor, dim: int = -1) -> Tensor:
    require_floats("glu", input)
    require(input.ndim > 0, "glu does not support 0-dimensional tensors")
    axis = axis_of(dim, input.ndim)
    require(op.equal(input.size_of(axis) % 2, 0), "Halving dimension must be even")
    value, gate = op.Split(input, [input.size_of(axis) // 2] * 2, axis)
    return value * op.Sigmoid(gate)


@library.define(*native("leaky_relu"))
def leaky_relu(input: Tensor, negative_slope: Number = 0.01) -> Tensor:
    require_floats("leaky_relu", input)
    if isinstance(negative_slope, Tensor):
        return sloped(input, op.Cast(negative_slope, input.dtype))
    return op.LeakyRelu(input, negative_slope)


def sloped(x: Tensor, slope: op.Operand) -> Tensor:
    return op.Where(x > 0, x, x * slope)


@library.define(*native("prelu"))
def prelu(vm: Interpreter, input: Tensor, weight: Tensor) -> Tensor:
    dtypes.require_same(input, weight)
    require(weight.ndim <= 1, "prelu: Expected `weight` to be a scalar or 1D tensor")
    channels = input.size_of(1) if input.ndim > 1 else 1
    fits = op.equal(weight.size, 1) | op.equal(weight.size, channels)
    require(fits, "Mismatch of parameter numbers and input channel size")
    slope = op.Reshape(weight, [weight.size, *[1] * (input.ndim - 2)] if input.ndim else [])
    return sloped(input, slope) if vm.gradient else op.PRelu(input, slope)


@library.define(*native("elu"))
def elu(input: Tensor, alpha: float = 1.0) -> Tensor:
    require_floats("elu", input)
    return op.Elu(input, alpha)


@library.define(*native("celu"))
def celu(input: Tensor, alpha: float = 1.0) -> Tensor:
    require(alpha != 0, "ZeroDivisionError: alpha cannot be 0 for CELU")
    if alpha > 0:
        return elu(input / alpha) * alpha
    return op.Where(input > 0, input, (op.Exp(op.Min(input, 0) / alpha) - 1) * alpha)


@library.define(*native("selu"))
def selu(input: Tensor) -> Tensor:
    require_floats("selu", input)
    return op.Selu(input)


@library.define(*native("hardtanh"))
def hardtanh(vm: Interpreter, input: Tensor, min_val: Number = -1.0, max_val: Number = 1.0) -> Tensor:
    low, high = (op.Cast(bound, input.dtype) for bound in (min_val, max_val))
    if vm.gradient:
        return op.Where(input <= low, low, op.Where(input >= high, high, input))
    return op.Clip(input, low, high)


@library.define(*native("relu6"))
def relu6(vm: Interpreter, input: Tensor) -> Tensor:
    return hardtanh(vm, input, 0, 6)


@library.define(*native("hardsigmoid"))
def hardsigmoid(input: Tensor) -> Tensor:
    require_floats("hardsigmoid", input)
    return op.HardSigmoid(input, 1 / 6, 0.5)


@library.define(*native("hardswish"))
def hardswish(input: Tensor) -> Tensor:
    return input * hardsigmoid(input)


@library.define(*native("softplus"))
def softplus(input: Tensor, beta: Number = 1.0, threshold: float = 20.0) -> Tensor:
    require_floats("softplus", input)
    scale = op.Cast(beta, input.dtype)
    smooth = op.Softplus(input * scale) / scale
    if threshold >= _SOFTPLUS_IS_LINEAR and input.dtype != np.float64:
        return smooth
    return op.Where(input * scale > threshold, input, smooth)


@library.define(*native("mish"))
def mish(input: Tensor) -> Tensor:
    require_floats("mish", input)
    return input * op.Tanh(op.Softplus(input))


@library.define(*native("log_sigmoid"))
def log_sigmoid(input: Tensor) -> Tensor:
    require_floats("log_sigmoid", input)
    return -op.Softplus(-input)


@library.define(*native("threshold"))
def thresholded(input: Tensor, threshold: Tensor, value: Tensor) -> Tensor:
    return op.Where(input <= op.Cast(threshold, input.dtype), op.Cast(value, input.dtype), input)


@library.define(*native("hardshrink"))
def hardshrink(input: Tensor, lambd: Number = 0.5) -> Tensor:
    require_floats("hardshrink", input)
    return op.Where(abs(input) <= op.Cast(lambd, input.dtype), 0, input)


@library.define(*native("softshrink"))
def softshrink(input: Tensor, lambd: Number = 0.5) -> Tensor:
    require_floats("softshrink", input)
    margin = op.Cast(lambd, input.dtype)
    require(margin >= 0, "lambda must be greater or equal to 0")
    return op.Where(abs(input) <= margin, 0, input - op.Sign(input) * margin)
