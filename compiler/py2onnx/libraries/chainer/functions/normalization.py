"""Normalisations. Those with running statistics write them in place, as Chainer does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.normalization import inverse_root, moments, standardized_in_groups
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.chainer.settings import training
from py2onnx.libraries.convention import Index, Number
from py2onnx.libraries.slopes import held_constant, root_of_squares
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue, arrays

Axes = int | Sequence[int] | None


def _batch_axes(x: Tensor, axis: Axes, *parameters: Tensor) -> list[int]:
    """The axes that statistics are taken over. Each of `parameters` has the shape of the others."""
    expect.floats(x)
    expect.floats(*parameters)
    expect.same_shape(*parameters)
    gamma = parameters[0]
    axes = [0, *range(gamma.ndim + 1, x.ndim)] if axis is None else [axis] if isinstance(axis, int) else list(axis)
    if axes != sorted(set(axes)):
        raise Raised(RuntimeError("numbers in axis must be sorted in ascending order"))
    kept = [at for at in range(x.ndim) if at not in axes]
    expect.rank(gamma, len(kept))
    for at, size in zip(kept, gamma.shape, strict=True):
        expect.size(x, at, size)
    return axes


def _unbiasing(count: Index) -> Any:
    return op.known(count / op.maximum(count - 1.0, 1.0))


def _blend_into(vm: Interpreter, running: Any, new: Tensor, decay: Number, scale: Any = 1.0) -> None:
    if running is not None:
        old = conversions.to_tensor(vm, running)
        blended = old * decay + op.Reshape(held_constant(vm, new), old.shape) * ((1 - decay) * scale)
        arrays.write(vm, running, blended.astype(old.dtype))


@library.define(F.batch_normalization)
def batch_normalization(
    vm: Interpreter,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    eps: Number = 2e-5,
    running_mean: PyValue = None,
    running_var: PyValue = None,
    decay: Number = 0.9,
    axis: Axes = None,
) -> Tensor:
    axes = _batch_axes(x, axis, gamma, beta)
    centred, mean, variance = moments(x.astype(op.result_type(x, gamma)), axes)
    if running_mean is not None:
        _blend_into(vm, running_mean, mean, decay)
        _blend_into(vm, running_var, variance, decay, _unbiasing(math.prod(x.size_of(at) for at in axes)))
    scale = op.Unsqueeze(gamma, axes) / op.Sqrt(variance + eps)
    return (centred * scale + op.Unsqueeze(beta, axes)).astype(x.dtype)


@library.define(F.fixed_batch_normalization, F.fixed_batch_renormalization)
def fixed_batch_normalization(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, var: Tensor, eps: Number = 2e-5, axis: Axes = None
) -> Tensor:
    axes = _batch_axes(x, axis, gamma, beta, mean, var)
    if axes == [0, *range(2, x.ndim)] and x.ndim > 1 and x.dtype == gamma.dtype and not isinstance(eps, Tensor):
        return op.BatchNormalization(x, gamma, beta, mean, var, eps)
    mean, scale, beta = (op.Unsqueeze(v, axes) for v in (mean, gamma / op.Sqrt(var + eps), beta))
    return ((x - mean) * scale + beta).astype(x.dtype)


@library.define(F.batch_renormalization)
def batch_renormalization(
    vm: Interpreter,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    rmax: Number,
    dmax: Number,
    eps: Number = 2e-5,
    running_mean: PyValue = None,
    running_var: PyValue = None,
    decay: Number = 0.9,
    update_statistics: bool = False,
) -> Tensor:
    if running_mean is None or running_var is None:
        raise Raised(TypeError("running_mean and running_var are required"))
    vm.check(training(vm), AssertionError, "batch_renormalization works only in training mode")
    axes = _batch_axes(x, None, gamma, beta)
    centred, mean, variance = moments(x.astype(gamma.dtype), axes)
    old_mean, old_var = (op.Unsqueeze(conversions.to_tensor(vm, v), axes) for v in (running_mean, running_var))
    deviation, old_deviation = op.Sqrt(variance + eps), op.Sqrt(old_var + eps)
    r = held_constant(vm, op.Clip(deviation / old_deviation, 1.0 / rmax, rmax))
    d = held_constant(vm, op.Clip((mean - old_mean) / old_deviation, -dmax, dmax))
    if update_statistics:
        _blend_into(vm, running_mean, mean, decay)
        _blend_into(vm, running_var, variance, decay, _unbiasing(math.prod(x.size_of(at) for at in axes)))
    return ((centred / deviation * r + d) * op.Unsqueeze(gamma, axes) + op.Unsqueeze(beta, axes)).astype(x.dtype)


def _grouped(x: Tensor, groups: int) -> Tensor:
    """In the shape `(groups, channels of a group, samples)`."""
    expect.that(x.ndim >= 2, "an array of rank 2 or more", f"rank {x.ndim}")
    batch, channels, *space = x.shape
    return op.Reshape(
        op.Transpose(x, [1, 0, *range(2, x.ndim)]), [groups, channels // groups, math.prod(space) * batch]
    )


def _ungrouped(y: Tensor, like: Tensor) -> Tensor:
    batch, channels, *space = like.shape
    return op.Transpose(op.Reshape(y, [channels, batch, *space]), [1, 0, *range(2, like.ndim)])


@library.define(F.decorrelated_batch_normalization)
def decorrelated_batch_normalization(
    vm: Interpreter,
    x: Tensor,
    *,
    groups: int = 16,
    eps: Number = 2e-5,
    running_mean: PyValue = None,
    running_projection: PyValue = None,
    decay: Number = 0.9,
) -> Tensor:
    expect.floats(x)
    samples = _grouped(x, groups).astype(np.float64)
    mean, (_, width, count) = op.ReduceMean(samples, [2]), samples.shape
    centred = samples - mean
    identity = op.equal(op.arange(width)[:, None], op.arange(width)).astype(np.float64)
    projection = inverse_root(centred @ op.Transpose(centred, [0, 2, 1]) / count + identity * eps, identity)
    _blend_into(vm, running_mean, mean, decay)
    _blend_into(vm, running_projection, projection, decay, _unbiasing(count))
    return _ungrouped((projection @ centred).astype(x.dtype), x)


@library.define(F.fixed_decorrelated_batch_normalization)
def fixed_decorrelated_batch_normalization(x: Tensor, mean: Tensor, projection: Tensor, groups: int = 16) -> Tensor:
    expect.floats(x, mean, projection)
    return _ungrouped(projection @ (_grouped(x, groups) - op.Unsqueeze(mean, [2])), x)


@library.define(F.layer_normalization)
def layer_normalization(x: Tensor, gamma: Tensor, beta: Tensor, eps: float = 1e-5) -> Tensor:
    expect.floats(x, gamma, beta)
    expect.rank(x, 2)
    expect.rank(gamma, 1)
    expect.same_shape(gamma, beta)
    if gamma.dims == (1,):
        centred, _, variance = moments(x, [1])
        return centred / op.Sqrt(variance + eps) * gamma + beta
    return op.LayerNormalization(x, gamma, beta, 1, eps)


@library.define(F.group_normalization)
def group_normalization(x: Tensor, groups: int, gamma: Tensor, beta: Tensor, eps: Number = 1e-5) -> Tensor:
    axes = _batch_axes(x, None, gamma, beta)
    expect.rank(gamma, 1)
    op.check(op.equal(x.size_of(1) % groups, 0), ValueError, "the number of channels is not divisible by `groups`")
    y = standardized_in_groups(x.astype(op.result_type(x, gamma)), groups, eps)
    return (y * op.Unsqueeze(gamma, axes) + op.Unsqueeze(beta, axes)).astype(x.dtype)


@library.define(F.normalize)
def normalize(vm: Interpreter, x: Tensor, eps: Number = 1e-5, axis: Axes = 1) -> Tensor:
    expect.floats(x)
    return x / (root_of_squares(vm, op.ReduceSumSquare(x, axis)) + op.tensor(eps, x.dtype))


@library.define(F.local_response_normalization)
def local_response_normalization(
    x: Tensor, n: int = 5, k: float = 2, alpha: float = 1e-4, beta: float = 0.75
) -> Tensor:
    expect.floats(x)
    expect.that(x.ndim >= 2, "an array of rank 2 or more", f"rank {x.ndim}")
    size = n // 2 * 2 + 1
    return op.LRN(x, size, alpha * size, beta, k)
