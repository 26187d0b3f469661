"""Losses. `reduction` arrives as a number."""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure
from py2onnx.kernels.alignment import log_likelihood
from py2onnx.kernels.ragged import Ragged
from py2onnx.libraries.convention import Index, Number
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.layers.embeddings import never_wrapping
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter

NONE, MEAN, SUM = range(3)
_NO_SUCH_CLASS = Failure(IndexError, "Target is out of bounds.")


def reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == NONE else (op.ReduceMean if reduction == MEAN else op.ReduceSum)(losses, keepdims=0)


def _as(x: Tensor, number: Number) -> Tensor:
    return op.Cast(number, x.dtype)


def _hinge(x: Tensor) -> Tensor:
    """Like `clamp_min(0)`, it passes the gradient at 0."""
    return op.Where(x < 0, 0, x)


# Regression


def _difference(input: Tensor, target: Tensor) -> Tensor:
    return op.Sub(*dtypes.promote(input, target))


@library.define(*native("mse_loss"))
def mse_loss(input: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    error = _difference(input, target)
    dtypes.require_floats("mse_loss", error)
    return reduced(error * error, reduction)


@library.define(*native("l1_loss"))
def l1_loss(input: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    error = abs(_difference(input, target))
    dtypes.require_floats("mean", *[error][: reduction == MEAN])
    return reduced(error, reduction)


@library.define(*native("smooth_l1_loss"))
def smooth_l1_loss(input: Tensor, target: Tensor, reduction: int = MEAN, beta: Number = 1.0) -> Tensor:
    require(op.greater_equal(beta, 0), "smooth_l1_loss does not support negative values for beta.")
    error = abs(_difference(input, target))
    knee = _as(error, beta)
    near = error * error * 0.5 / op.Where(knee > 0, knee, 1)
    return reduced(op.Where(error < knee, near, error - knee * 0.5), reduction)


@library.define(*native("huber_loss"))
def huber_loss(input: Tensor, target: Tensor, reduction: int = MEAN, delta: Number = 1.0) -> Tensor:
    require(op.greater(delta, 0), "huber_loss does not support non-positive values for delta.")
    error = abs(_difference(input, target))
    knee = _as(error, delta)
    return reduced(op.Where(error < knee, error * error * 0.5, (error - knee * 0.5) * knee), reduction)


@library.define(*native("poisson_nll_loss"))
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: Number, reduction: int) -> Tensor:
    x, counts = dtypes.floating(input, target)
    losses = op.Exp(x) - counts * x if log_input else x - counts * op.Log(x + _as(x, eps))
    if full:
        large = op.Max(counts, 1)
        stirling = large * op.Log(large) - large + op.Log(large * (2 * math.pi)) * 0.5
        losses = losses + op.Where(counts <= 1, 0, stirling)
    return reduced(losses, reduction)


@library.define(*native("kl_div"))
def kl_div(input: Tensor, target: Tensor, reduction: int = MEAN, *, log_target: bool = False) -> Tensor:
    dtypes.require_floats("kl_div", input, target)
    x, p = dtypes.promote(input, target)
    if log_target:
        return reduced(op.Exp(p) * (p - x), reduction)
    return reduced(p * op.Log(op.Where(op.Equal(p, 0), 1, p)) - p * x, reduction)


# Two classes


@library.define(*native("binary_cross_entropy"))
def binary_cross_entropy(
    vm: Interpreter, input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    dtypes.require_same(input, target)
    require((input >= 0) & (input <= 1), "all elements of input should be between 0 and 1")
    require((target >= 0) & (target <= 1), "all elements of target should be between 0 and 1")
    p = op.StopGradient(input) if vm.gradient else input
    losses = (target - 1) * op.Max(op.Log(1 - p), -100) - target * op.Max(op.Log(p), -100)
    if vm.gradient:  # autograd's slope stays finite at 0 and 1
        losses = losses + (input - p) * op.StopGradient((p - target) / op.Max(p * (1 - p), 1e-12))
    return reduced(losses if weight is None else losses * _as(losses, weight), reduction)


@library.define(*native("binary_cross_entropy_with_logits"))
def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    dtypes.require_floats("binary_cross_entropy_with_logits", input, target)
    x, truth = dtypes.promote(input, target)
    surprise = op.Softplus(-x) if pos_weight is None else op.Softplus(-x) * ((_as(x, pos_weight) - 1) * truth + 1)
    losses = (1 - truth) * x + surprise
    return reduced(op.Cast(losses if weight is None else losses * _as(x, weight), target.dtype), reduction)


@library.define(*native("soft_margin_loss"))
def soft_margin_loss(input: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    return reduced(op.Softplus(-input * _as(input, target)), reduction)


@library.define(*native("hinge_embedding_loss"))
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: Number = 1.0, reduction: int = MEAN) -> Tensor:
    apart = op.Where(op.equal(target, 1), 0, _hinge(_as(input, margin) - input))
    return reduced(apart + op.Where(op.equal(target, -1), 0, input), reduction)


@library.define(*native("margin_ranking_loss"))
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: Number = 0.0, reduction: int = MEAN
) -> Tensor:
    require(input1.ndim == input2.ndim == target.ndim, "All input tensors should have same dimension")
    first, second, sign = dtypes.floating(input1, input2, target)
    return reduced(_hinge(_as(first, margin) - sign * (first - second)), reduction)


@library.define(*native("cosine_embedding_loss"))
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: Number = 0.0, reduction: int = MEAN
) -> Tensor:
    require(input1.ndim == input2.ndim == target.ndim + 1 <= 2, "expected a 0D or 1D target, and inputs of one more")
    a, b = dtypes.floating(input1, input2)
    dot, first, second = (op.ReduceSum(product, [-1], 0) for product in (a * b, a * a, b * b))
    cosine = dot / op.Sqrt((first + 1e-12) * (second + 1e-12))
    apart = op.Where(op.equal(target, -1), _hinge(cosine - _as(a, margin)), 0)
    return reduced(op.Where(op.equal(target, 1), 1 - cosine, apart), reduction)


# Many classes


def _class_axis(x: Tensor) -> int:
    require(x.ndim > 0, "Expected 1 or more dimensions", ValueError)
    return min(x.ndim - 1, 1)


def _weighted(x: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return x
    dtypes.require_same(x, weight)
    require(op.equal(weight.size, x.size_of(_class_axis(x))), "weight tensor should be defined for all classes")
    return x * op.Unsqueeze(weight, range(1, x.ndim - _class_axis(x)))


def _classified(
    log_p: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: Index, smoothing: Number
) -> Tensor:
    """The mean is over the weights of the targets that are not ignored."""
    axis, classes = _class_axis(log_p), log_p.size_of(_class_axis(log_p))
    if log_p.ndim == target.ndim == 1:
        target = op.Reshape(target, [])
    require(target.dtype in (np.int64, np.uint8), "expected a target of type Long")
    require(target.ndim == log_p.ndim - 1, "the target must have the input's dimensions, less that of the classes")
    for ours, theirs in zip(log_p.shape[:axis] + log_p.shape[axis + 1 :], target.shape):
        require(op.equal(ours, theirs), "Expected input batch_size and sizes to match the target's", ValueError)
    target, log_p = op.Cast(target, np.int64), _weighted(log_p, weight)
    counts = op.not_equal(target, ignore_index)
    labels = op.Where(counts, never_wrapping(target, classes), 0)
    losses = -op.Squeeze(op.GatherElements(log_p, op.Unsqueeze(labels, [axis]), axis, _NO_SUCH_CLASS), [axis])
    if isinstance(smoothing, Tensor) or smoothing > 0:
        share = _as(losses, smoothing)
        losses = losses * (1 - share) - op.Where(share > 0, op.ReduceMean(log_p, [axis], 0) * share, 0)
    losses = op.Where(counts, losses, 0)
    if reduction != MEAN:
        return reduced(losses, reduction)
    shares = op.Cast(counts, losses.dtype) if weight is None else op.Where(counts, op.Gather(weight, labels), 0)
    return reduced(losses, SUM) / reduced(shares, SUM)


@library.define(*native("nll_loss_nd", "nll_loss", "nll_loss2d"))
def nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN, ignore_index: Index = -100
) -> Tensor:
    return _classified(input, target, weight, reduction, ignore_index, 0.0)


@library.define(*native("cross_entropy_loss"))
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = MEAN,
    ignore_index: Index = -100,
    label_smoothing: Number = 0.0,
) -> Tensor:
    dtypes.require_floats("cross_entropy", input)
    require(op.less_equal(label_smoothing, 1), "label_smoothing must be between 0.0 and 1.0")
    axis = _class_axis(input)
    log_p = op.LogSoftmax(input, axis)
    if target.ndim != input.ndim or target.dtype.kind != "f":
        return _classified(log_p, target, weight, reduction, ignore_index, label_smoothing)
    require(op.Equal(op.Shape(input), op.Shape(target)), "class probabilities must have the shape of the input")
    require(op.less(ignore_index, 0), "ignore_index is not supported for floating point target")
    log_p, p = dtypes.promote(_weighted(log_p, weight), target)
    if isinstance(label_smoothing, Tensor) or label_smoothing > 0:
        p = p * (1 - _as(p, label_smoothing)) + _as(p, label_smoothing) / _as(p, input.size_of(axis))
    return reduced(-op.ReduceSum(log_p * p, [axis], 0), reduction)


def _as_rows(x: Tensor) -> Tensor:
    require(x.ndim <= 2, "Expected non-empty vector or matrix with optional 0-dim batch size")
    return op.Unsqueeze(x, range(2 - x.ndim))


@library.define(*native("multi_margin_loss"))
def multi_margin_loss(
    input: Tensor, target: Tensor, p: int = 1, margin: Number = 1, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    x, labels = _as_rows(input), op.Reshape(target, [target.size, 1])
    require(op.equal(x.size_of(0), target.size), "inconsistent target size")
    right = op.GatherElements(x, never_wrapping(labels, x.size_of(1)), 1, Failure(RuntimeError, "target out of range"))
    excess = op.Where(op.equal(op.arange(x.size_of(1)), labels), 0, _as(x, margin) - right + x)
    excess = op.Where(excess > 0, excess if p == 1 else excess * excess, 0)
    losses = op.ReduceMean(excess if weight is None else excess * op.Gather(weight, labels), [1], 0)
    return reduced(losses if target.ndim else op.Reshape(losses, []), reduction)


@library.define(*native("multilabel_margin_loss"))
def multilabel_margin_loss(input: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    """Each row of `target` lists classes, up to its first negative number."""
    x, labels = _as_rows(input), _as_rows(target)
    require(op.Equal(op.Shape(x), op.Shape(labels)), "inconsistent target size")
    require((labels >= -1) & (labels < x.size_of(1)), "target is out of range")
    listed = op.equal(op.CumSum(op.Cast(labels < 0, np.int64), 1), 0)[:, :, None]
    is_right = op.ReduceMax(listed & op.equal(labels[:, :, None], op.arange(x.size_of(1))), [1])
    excess = 1 - op.GatherElements(x, op.Max(labels, 0), 1)[:, :, None] + x[:, None]
    losses = op.ReduceSum(op.Where(listed & ~is_right & (excess > 0), excess, 0), [1, 2], 0) / _as(x, x.size_of(1))
    return reduced(losses if input.ndim == 2 else op.Reshape(losses, []), reduction)


@library.define(*native("ctc_loss"))
def ctc_loss(
    vm: Interpreter,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: Index = 0,
    reduction: int = MEAN,
    zero_infinity: bool = False,
) -> Tensor:
    log_p, never = log_probs if log_probs.ndim == 3 else log_probs[:, None], -1e30
    steps, batch, symbols = log_p.shape
    frames, lengths = (op.Reshape(op.Cast(each, np.int64), [-1]) for each in (input_lengths, target_lengths))
    require(op.equal(frames.size, batch) & op.equal(lengths.size, batch), "the lengths must be of size batch_size")
    require((frames >= 0) & (frames <= steps), "Expected input_lengths to be at most the input's length")
    require(op.less_equal(0, blank) & op.less(blank, symbols), "blank must be in label range")
    labels = op.Cast(targets, np.int64)
    if labels.ndim == 1:
        require(op.equal(op.ReduceSum(lengths), labels.size), "Expected the targets to have sum(target_lengths) items")
        labels = Ragged(labels, lengths).padded(Ragged(labels, lengths).longest)
    require((lengths >= 0) & (lengths <= labels.size_of(1)), "Expected target_lengths to be at most the targets'")
    labels = op.Where(op.arange(labels.size_of(1)) < lengths[:, None], labels, blank)
    losses = -log_likelihood(log_p, labels, blank, frames, lengths, never, _NO_SUCH_CLASS)
    if vm.gradient:  # autograd adds the probabilities, as if `log_softmax` came just before; that takes them off again
        mass = op.ReduceSum(op.Where(op.arange(steps)[:, None, None] < frames[:, None], op.Exp(log_p), 0), [0, 2], 0)
        losses = losses + (mass - op.StopGradient(mass))
    losses = op.Where(losses > -never / 2, 0 if zero_infinity else np.inf, losses)
    if reduction == MEAN:
        losses = losses / _as(losses, op.Max(lengths, 1))
    return reduced(losses if log_probs.ndim == 3 else op.Reshape(losses, []), reduction)
