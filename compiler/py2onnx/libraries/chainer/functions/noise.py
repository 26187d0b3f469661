"""Functions that draw random numbers. The graph draws its own, anew on every run."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.chainer.settings import training
from py2onnx.libraries.convention import Number
from py2onnx.libraries.slopes import held_constant
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def uniform(like: Tensor) -> Tensor:
    return op.RandomUniformLike(like, dtype=np.float32)


def dropout_mask(x: Tensor, ratio: Number) -> Tensor:
    op.check((op.tensor(ratio) >= 0) & (op.tensor(ratio) < 1), ValueError, "dropout_ratio must be in the range [0, 1)")
    if not isinstance(ratio, Tensor) and ratio == 0:
        return op.full(x.shape, 1, x.dtype)
    return op.Where(uniform(x) >= op.tensor(ratio, np.float32), op.tensor(1.0 / (1 - ratio), x.dtype), 0)


def drop(x: Tensor, ratio: Number) -> Tensor:
    return x if not isinstance(ratio, Tensor) and ratio == 0 else x * dropout_mask(x, ratio)


@library.define(F.dropout)
def dropout(
    vm: Interpreter, x: PyValue, ratio: Number = 0.5, *, mask: Tensor | None = None, return_mask: bool = False
) -> PyValue:
    def train() -> Any:
        data = conversions.to_tensor(vm, x)
        expect.floats(data)
        if mask is None and not return_mask:
            return new_variable(vm, drop(data, ratio))
        used = dropout_mask(data, ratio) if mask is None else mask
        y = new_variable(vm, data * used)
        return (y, vm.new_array(used)) if return_mask else y

    def infer() -> Any:
        y = vm.call(chainer.as_variable, x)
        return (y, None) if return_mask else y

    return vm.branch(training(vm), train, infer)


@library.define(F.zoneout)
def zoneout(vm: Interpreter, h: PyValue, x: PyValue, ratio: Number = 0.5) -> PyValue:
    def train() -> Any:
        old, new = conversions.to_tensor(vm, h), conversions.to_tensor(vm, x)
        return new_variable(vm, op.Where(uniform(new) >= op.tensor(ratio, np.float32), new, old))

    return vm.branch(training(vm), train, lambda: x)


@library.define(F.gaussian)
def gaussian(
    vm: Interpreter, mean: Tensor, ln_var: Tensor, *, eps: Tensor | None = None, return_eps: bool = False
) -> PyValue:
    expect.floats(mean, ln_var)
    expect.same_shape(mean, ln_var)
    noise = op.RandomNormalLike(ln_var, dtype=np.float32).astype(mean.dtype) if eps is None else eps
    y = new_variable(vm, mean + op.Exp(ln_var * 0.5) * noise)
    return (y, vm.new_array(noise)) if return_eps else y


@library.define(F.gumbel_softmax)
def gumbel_softmax(log_pi: Tensor, tau: Number = 0.1, axis: int = 1) -> Tensor:
    if not log_pi.ndim:
        return op.tensor(1, log_pi.dtype)
    noise = -op.Log(-op.Log(op.Max(uniform(log_pi), np.finfo(np.float32).tiny)))
    return op.Softmax((log_pi + noise.astype(log_pi.dtype)) / op.tensor(tau, log_pi.dtype), axis)


@library.define(F.rrelu)
def rrelu(
    vm: Interpreter,
    x: Tensor,
    l: float = 1.0 / 8,
    u: float = 1.0 / 3,
    *,
    r: Tensor | None = None,
    return_r: bool = False,
) -> PyValue:
    op.check(0 <= l < u < 1, ValueError, "the bounds of the slope must satisfy 0 <= l < u < 1")
    expect.floats(x, r)
    if r is not None:
        expect.same_shape(x, r)

    def drawn() -> Tensor:
        return (uniform(x) * (u - l) + l).astype(x.dtype) if r is None else r

    slope = op.cond(training(vm), drawn, lambda: op.full(x.shape, (l + u) / 2, x.dtype))
    y = new_variable(vm, op.Where(x >= 0, x, x * slope))
    return (y, vm.new_array(slope)) if return_r else y


@library.define(F.simplified_dropconnect)
def simplified_dropconnect(
    vm: Interpreter,
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    ratio: Number = 0.5,
    train: bool = True,
    mask: Tensor | None = None,
    use_batchwise_mask: bool = True,
) -> Tensor:
    expect.floats(x, b)
    expect.floats(W)
    ratio = ratio if train else 0
    rows = op.Reshape(x, (x.size_of(0), W.size_of(1)))
    shape = (x.size_of(0), *W.shape) if use_batchwise_mask else W.shape
    if mask is not None:
        expect.shape(mask, shape)
        W = W * held_constant(vm, mask).astype(W.dtype) * op.tensor(1.0 / (1 - ratio), W.dtype)
    elif train:
        W = W * dropout_mask(op.full(shape, 0, W.dtype), ratio)
    y = op.Squeeze(op.MatMul(W, rows[:, :, None]), [2]).astype(x.dtype)
    return y if b is None else y + b
