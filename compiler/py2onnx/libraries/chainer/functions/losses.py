"""Losses over a batch. Those that only combine other functions are compiled from Chainer's source."""

from __future__ import annotations

import chainer.functions as F
import numpy as np
from chainer.utils import WalkerAlias

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries import conversions
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions.indexing import OUT_OF_BOUNDS
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.convention import Index, Number
from py2onnx.libraries.slopes import held_constant, root_of_squares, with_slope
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def _difference(a: Tensor, b: Tensor) -> Tensor:
    expect.floats(a, b)
    expect.same_shape(a, b)
    return a - b


def _total(x: Tensor) -> Tensor:
    return op.ReduceSum(x, None, 0)


def batch_mean(loss: Tensor, reduce: str, count: Index | None = None) -> Tensor:
    """The sum of `loss` over `count`, by default its length; or `loss` itself, as `reduce` says."""
    expect.one_of("reduce", reduce, "mean", "no")
    if reduce == "no":
        return loss
    wide = np.promote_types(loss.dtype, np.float32)
    return (_total(loss.astype(wide)) / op.tensor(loss.size_of(0) if count is None else count, wide)).astype(loss.dtype)


def _count(used: Tensor, normalize: bool) -> Tensor:
    return op.maximum(_total(used.astype(np.int64)) if normalize else used.size_of(0), 1)


@library.define(F.absolute_error)
def absolute_error(x0: Tensor, x1: Tensor) -> Tensor:
    return abs(_difference(x0, x1))


@library.define(F.squared_error)
def squared_error(x0: Tensor, x1: Tensor) -> Tensor:
    return _difference(x0, x1) ** 2


@library.define(F.mean_absolute_error)
def mean_absolute_error(x0: Tensor, x1: Tensor) -> Tensor:
    return op.ReduceMean(absolute_error(x0, x1), None, 0)


@library.define(F.mean_squared_error)
def mean_squared_error(x0: Tensor, x1: Tensor) -> Tensor:
    return op.ReduceMean(squared_error(x0, x1), None, 0)


@library.define(F.huber_loss)
def huber_loss(x: Tensor, t: Tensor, delta: Number, reduce: str = "sum_along_second_axis") -> Tensor:
    expect.one_of("reduce", reduce, "sum_along_second_axis", "no")
    distance = absolute_error(x, t)
    near = op.Min(distance, op.tensor(delta, x.dtype))
    loss = near * (distance - near * 0.5)
    return loss if reduce == "no" else op.ReduceSum(loss, [1], 0)


@library.define(F.softmax_cross_entropy)
def softmax_cross_entropy(
    vm: Interpreter,
    x: Tensor,
    t: Tensor,
    normalize: bool = True,
    cache_score: object = True,
    class_weight: Tensor | None = None,
    ignore_label: Index | None = -1,
    reduce: str = "mean",
    enable_double_backprop: bool = False,
    soft_target_loss: str = "cross-entropy",
) -> Tensor:
    expect.one_of("soft_target_loss", soft_target_loss, "cross-entropy", "kl-divergence")
    expect.floats(x)
    log_p = op.LogSoftmax(x, 1)
    if t.dtype.kind == "f":
        return _soft_target_loss(vm, x, log_p, held_constant(vm, t), soft_target_loss, reduce)
    expect.integers(t)
    expect.shape(t, (x.size_of(0), *x.shape[2:]))
    used = op.full(t.shape, True) if ignore_label is None else op.not_equal(t, ignore_label)
    labels = op.Clip(t, 0, op.tensor(x.size_of(1) - 1, t.dtype)) if enable_double_backprop else op.Where(used, t, 0)
    loss = -op.Squeeze(op.GatherElements(log_p, op.Unsqueeze(labels, [1]), 1, OUT_OF_BOUNDS), [1])
    if class_weight is not None:
        expect.floats(class_weight)
        expect.shape(class_weight, [x.size_of(1)])
        loss = loss * op.Gather(class_weight, labels).astype(x.dtype)
    return batch_mean(op.Where(used, loss, 0), reduce, _count(used, normalize))


def _soft_target_loss(vm: Interpreter, x: Tensor, log_p: Tensor, t: Tensor, kind: str, reduce: str) -> Tensor:
    expect.same_shape(x, t)
    terms = t * (op.Log(t + 1e-7) - log_p) if kind == "kl-divergence" else -(t * log_p)
    # Chainer's backward pass takes each row of `t` to sum to one.
    loss = op.ReduceSum(with_slope(vm, terms, (x, lambda: op.Exp(log_p) - t)), [1], 0)
    return batch_mean(loss, reduce, loss.size)


@library.define(F.sigmoid_cross_entropy)
def sigmoid_cross_entropy(x: Tensor, t: Tensor, normalize: bool = True, reduce: str = "mean") -> Tensor:
    expect.floats(x)
    expect.integers(t)
    expect.same_shape(x, t)
    used, target = op.not_equal(t, -1), t.astype(x.dtype)
    loss = op.Where(used, target * op.Softplus(-x) + (1 - target) * op.Softplus(x), 0)
    return batch_mean(loss, reduce, _count(used, normalize) if reduce == "mean" else None)


@library.define(F.hinge)
def hinge(x: Tensor, t: Tensor, norm: str = "L1", reduce: str = "mean") -> Tensor:
    if norm not in ("L1", "L2"):
        raise Raised(NotImplementedError("norm should be either 'L1' or 'L2'"))
    expect.floats(x)
    expect.integers(t)
    expect.rank(x, 2)
    expect.shape(t, x.shape[:1])
    classes = op.arange(x.size_of(1))
    is_target = op.equal(op.Gather(classes, t, 0, OUT_OF_BOUNDS)[:, None], classes)
    margins = op.Relu(1 + op.Where(is_target, -x, x))
    return batch_mean(margins if norm == "L1" else margins * margins, reduce)


def _margin(margin: Number, like: Tensor) -> Tensor:
    op.check(margin > 0, ValueError, "margin should be positive value.")
    expect.that(op.greater(like.size_of(0), 0), "a batch that is not empty")
    return op.tensor(margin, like.dtype)


@library.define(F.contrastive)
def contrastive(vm: Interpreter, x0: Tensor, x1: Tensor, y: Tensor, margin: Number = 1, reduce: str = "mean") -> Tensor:
    expect.rank(x0, 2)
    expect.integers(y)
    expect.shape(y, x0.shape[:1])
    squares, same = op.ReduceSumSquare(_difference(x0, x1), [1], 0), y.astype(x0.dtype)
    shortfall = op.Relu(_margin(margin, x0) - root_of_squares(vm, squares))
    return batch_mean((same * squares + (1 - same) * shortfall * shortfall) * 0.5, reduce)


@library.define(F.triplet)
def triplet(anchor: Tensor, positive: Tensor, negative: Tensor, margin: Number = 0.2, reduce: str = "mean") -> Tensor:
    gap = op.ReduceSum(squared_error(anchor, positive) - squared_error(anchor, negative), [1], 0)
    return batch_mean(op.Relu(gap + _margin(margin, anchor)), reduce)


def _covariance(y: Tensor, z: Tensor) -> Tensor:
    expect.floats(y, z)
    return op.Gemm(y - op.ReduceMean(y, [0]), z - op.ReduceMean(z, [0]), transA=1) / y.size_of(0)


def _half_squared_sum(x: Tensor, reduce: str) -> Tensor:
    expect.one_of("reduce", reduce, "half_squared_sum", "no")
    return x if reduce == "no" else _total(x * x) * 0.5


@library.define(F.cross_covariance)
def cross_covariance(y: Tensor, z: Tensor, reduce: str = "half_squared_sum") -> Tensor:
    return _half_squared_sum(_covariance(y, z), reduce)


@library.define(F.decov)
def decov(h: Tensor, reduce: str = "half_squared_sum") -> Tensor:
    covariance, units = _covariance(h, h), op.arange(h.size_of(1))
    return _half_squared_sum(op.Where(op.equal(units[:, None], units), 0, covariance), reduce)


@library.define(F.negative_sampling)
def negative_sampling(
    vm: Interpreter,
    x: Tensor,
    t: Tensor,
    W: Tensor,
    sampler: PyValue,
    sample_size: Index,
    reduce: str = "sum",
    *,
    return_samples: bool = False,
) -> PyValue:
    expect.one_of("reduce", reduce, "sum", "no")
    expect.floats(x, W)
    expect.rank(x, 2)
    expect.shape(t, x.shape[:1])
    drawn = vm.call(sampler, (x.size_of(0), sample_size + 1))
    vm.setitem(drawn, (slice(None), 0), vm.new_array(t))
    samples = conversions.to_tensor(vm, drawn)
    scores = op.Squeeze(op.Gather(W, samples, 0, OUT_OF_BOUNDS) @ x[:, :, None], [2])
    errors = op.Softplus(op.Where(op.arange(samples.size_of(1)) > 0, scores, -scores))
    loss = op.Where(op.equal(t, -1), 0, op.ReduceSum(errors, [1], 0))
    result = new_variable(vm, loss if reduce == "no" else _total(loss))
    return (result, drawn) if return_samples else result


library.refuse(
    WalkerAlias.sample,
    because="a sampler draws from NumPy's global random state, which a graph cannot share",
    hint="draw the samples outside, and pass them in: see `F.black_out`, or the `sampler` of `F.negative_sampling`",
)
