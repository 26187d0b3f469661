"""`chainer.distributions` compile from source, but for these parts of what a variational autoencoder uses."""

from __future__ import annotations

from typing import Any

import chainer.functions as F
import numpy as np
from chainer.distributions import Normal, bernoulli

from py2onnx import ops as op
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.slopes import held_constant
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


@library.inline(Normal.sample_n, plain=True)
def sample_normal(normal: Any, n: int) -> Any:
    zeros = np.zeros((n, *normal.loc.shape), normal.loc.dtype)
    return normal.loc + normal.scale * F.gaussian(zeros, zeros)


@library.define(bernoulli._bernoulli_log_prob)
def bernoulli_log_prob(vm: Interpreter, logit: Tensor, x: Tensor, binary_check: bool = False) -> Tensor:
    expect.floats(logit)
    x = held_constant(vm, x).astype(logit.dtype)
    outside = op.ReduceMax((x < 0) | (x > 1), None, 0)
    op.check(~outside, FloatingPointError, "invalid value encountered in log")
    certain = op.Log(op.Where(logit > 0, x, 1 - x))
    y = op.Where(op.IsInf(logit), certain, logit * (x - 1) - op.Softplus(-logit))
    return op.Where(op.equal(x, 0) | op.equal(x, 1), y, -np.inf) if binary_check else y
