"""Normalisations. In training mode, those with running statistics write them in place, as torch does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.kernels.normalization import moments, standardized_in_groups
from py2onnx.libraries import conversions
from py2onnx.libraries.convention import Index, Number, Sizes
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import axis_of, require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def _require_trailing(x: Tensor, shape: Sizes, *parameters: Tensor | None) -> None:
    if not 0 < len(shape) <= x.ndim:
        raise Raised(RuntimeError(f"normalized_shape has {len(shape)} dimensions, and the input {x.ndim}"))
    for axis, size in enumerate(shape, x.ndim - len(shape)):
        op.force(x.dims[axis], op.as_size(size))
        require(op.equal(x.size_of(axis), size), "the input's last dimensions must equal normalized_shape")
    for parameter in (parameter for parameter in parameters if parameter is not None):
        require(parameter.ndim == len(shape), "Expected weight and bias to be of same shape as normalized_shape")
        for given, size in zip(parameter.shape, shape):
            require(op.equal(given, size), "Expected weight and bias to be of same shape as normalized_shape")


@library.define(*native("layer_norm"))
def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: object = True,
) -> Tensor:
    _require_trailing(input, normalized_shape, weight, bias)
    x, scale, shift = _in_one_dtype(input, weight, bias)
    scale = op.full(normalized_shape, 1, x.dtype) if scale is None else scale
    return op.Cast(op.LayerNormalization(x, scale, shift, -len(normalized_shape), eps), input.dtype)


@library.define(*native("rms_norm"))
def rms_norm(input: Tensor, normalized_shape: Sizes, weight: Tensor | None = None, eps: Number | None = None) -> Tensor:
    """In the order of operations that ONNX Runtime fuses."""
    _require_trailing(input, normalized_shape, weight)
    x = _in_one_dtype(input)[0]
    squares = op.ReduceMean(op.Pow(x, 2.0), range(x.ndim - len(normalized_shape), x.ndim))
    y = x / op.Sqrt(squares + op.Cast(float(np.finfo(x.dtype).eps) if eps is None else eps, x.dtype))
    return op.Cast(y if weight is None else y * op.Cast(weight, x.dtype), input.dtype)


def _in_one_dtype(x: Tensor, *parameters: Tensor | None) -> list[Any]:
    """float16 is normalised in float32, and may have parameters of that dtype."""
    dtypes.require_floats("normalisation", x)
    dtypes.require_same(*parameters, None if x.dtype == np.float16 else x)
    wide = np.promote_types(x.dtype, np.float32)
    return [None if each is None else op.Cast(each, wide) for each in (x, *parameters)]


def _require_channels(x: Tensor, *parameters: Tensor | None) -> None:
    if x.ndim < 2:
        raise Refusal("normalising by channel needs at least 2 dimensions; torch raises too, unless the input is empty")
    for size in (parameter.size for parameter in parameters if parameter is not None):
        if not isinstance(x.dims[1], int):
            op.force(x.dims[1], op.as_size(size))
        require(op.equal(x.size_of(1), size), "weight, bias and running statistics need one element for each channel")


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    per_channel = [y.size_of(1), *[1] * (y.ndim - 2)]
    y = y if weight is None else y * op.Reshape(weight, per_channel)
    return y if bias is None else y + op.Reshape(bias, per_channel)


def _blend_into(vm: Interpreter, running: PyValue, found: Tensor, momentum: Number, count: Index) -> None:
    """`found` has a row for each item, or one for the batch. A batch without elements changes nothing."""
    if running is not None:
        old = vm.data(running)
        new = op.ReduceMean(memory.without_history(vm, found), [0, *range(2, found.ndim)], 0)
        blended = op.Cast(old, new.dtype) * op.Cast(1 - momentum, new.dtype) + new * op.Cast(momentum, new.dtype)
        memory.store(vm, running, op.Where(op.greater(count, 0), op.Cast(blended, old.dtype), old))


def _define_with_statistics(name: str, first_axes: list[int]) -> None:
    @library.define(*native(name))
    def normalize(
        vm: Interpreter,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        running_mean: PyValue,
        running_var: PyValue,
        training: bool,
        momentum: Number,
        eps: float,
        cudnn_enabled: object,
    ) -> Tensor:
        stored = [None if each is None else conversions.to_tensor(vm, each) for each in (running_mean, running_var)]
        _require_channels(input, weight, bias, *stored)
        x, weight, bias, mean, variance = _in_one_dtype(input, weight, bias, *stored)
        if not training:
            require(mean is not None and variance is not None, "running statistics must be defined in evaluation mode")
            weight = op.full(mean.shape, 1, x.dtype) if weight is None else weight
            bias = op.full(mean.shape, 0, x.dtype) if bias is None else bias
            mean, variance = (memory.without_history(vm, each) for each in (mean, variance))
            return op.Cast(op.BatchNormalization(x, weight, bias, mean, variance, eps), input.dtype)
        axes = [*first_axes, *range(2, x.ndim)]
        (centred, mean, variance), count = moments(x, axes), math.prod(x.size_of(axis) for axis in axes)
        _blend_into(vm, running_mean, mean, momentum, x.size)
        _blend_into(
            vm, running_var, variance * (op.Cast(count, x.dtype) / op.Cast(count - 1, x.dtype)), momentum, x.size
        )
        y = centred / op.Sqrt(variance + eps) if first_axes else standardized_in_groups(x, x.size_of(1), eps)
        return op.Cast(_affine(y, weight, bias), input.dtype)


_define_with_statistics("batch_norm", [0])
_define_with_statistics("instance_norm", [])


@library.define(*native("group_norm"))
def group_norm(
    input: Tensor,
    num_groups: Number,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: object = True,
) -> Tensor:
    _require_channels(input, weight, bias)
    require(op.greater(num_groups, 0), "Expected num groups to be greater than 0")
    require(op.equal(input.size_of(1) % num_groups, 0), "Expected number of channels to be divisible by num_groups")
    x, weight, bias = _in_one_dtype(input, weight, bias)
    return op.Cast(_affine(standardized_in_groups(x, num_groups, eps), weight, bias), input.dtype)


@library.define(*native("norm_except_dim"))
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """A `dim` of -1 stands for none."""
    axes = [axis for axis in range(v.ndim) if dim == -1 or axis != axis_of(dim, v.ndim)]
    if pow == 2:
        return op.Sqrt(op.ReduceSum(v * v, axes, dim != -1))
    return op.Pow(op.ReduceSum(op.Pow(abs(v), pow), axes, dim != -1), 1 / pow)


@library.define(*native("_weight_norm"))
def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))
