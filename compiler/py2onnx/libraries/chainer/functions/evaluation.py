"""Scores of predictions. None has a gradient."""

from __future__ import annotations

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Index, Number
from py2onnx.libraries.slopes import held_constant
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def _predicted(y: Tensor, t: Tensor) -> Tensor:
    expect.floats(y)
    expect.integers(t)
    expect.shape(y, (t.size_of(0), y.size_of(1), *t.shape[1:], *[1] * (y.ndim - t.ndim - 1)))
    return op.Reshape(op.ArgMax(y, 1, 0), t.shape)


def _count(mask: Tensor) -> Tensor:
    return op.ReduceSum(mask.astype(np.int64), None, 0)


@library.define(F.accuracy)
def accuracy(y: Tensor, t: Tensor, ignore_label: Index | None = None) -> Tensor:
    right = op.equal(_predicted(y, t), t)
    if ignore_label is None:
        return (_count(right) / t.size).astype(y.dtype)
    used = op.not_equal(t, ignore_label)
    return (_count(right & used) / op.maximum(_count(used), 1)).astype(y.dtype)


@library.define(F.binary_accuracy)
def binary_accuracy(y: Tensor, t: Tensor) -> Tensor:
    expect.floats(y)
    expect.integers(t)
    expect.same_shape(y, t)
    return (_count(op.equal(y >= 0, t)) / op.maximum(_count(op.not_equal(t, -1)), 1)).astype(y.dtype)


@library.define(F.classification_summary)
def classification_summary(
    y: Tensor, t: Tensor, label_num: Index | None = None, beta: Number = 1.0, ignore_label: Index = -1
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    predicted, true = op.Reshape(_predicted(y, t), [-1]), op.Reshape(t, [-1]).astype(np.int64)
    labels = op.ReduceMax(true, None, 0) + 1 if label_num is None else label_num
    used = op.not_equal(true, ignore_label)
    op.check(op.ReduceMin(~used | (true >= 0), None, 0), ValueError, "labels must not be negative")

    def histogram(values: Tensor, counted: Tensor) -> Tensor:
        bins = op.Where(counted, op.Min(values, labels), labels)  # one more, for all that does not count
        return op.ScatterElements(op.full([labels + 1], 0), bins, op.full(bins.shape, 1), reduction="add")[:-1]

    support, hits = histogram(true, used), histogram(true, used & op.equal(predicted, true))
    precision, recall = hits / histogram(predicted, used), hits / support
    return precision, recall, (1 + beta * beta) * precision * recall / (beta * beta * precision + recall), support


@library.define(F.precision)
def precision(y: Tensor, t: Tensor, label_num: Index | None = None, ignore_label: Index = -1) -> tuple[Tensor, ...]:
    return classification_summary(y, t, label_num, 1.0, ignore_label)[0::3]


@library.define(F.recall)
def recall(y: Tensor, t: Tensor, label_num: Index | None = None, ignore_label: Index = -1) -> tuple[Tensor, ...]:
    return classification_summary(y, t, label_num, 1.0, ignore_label)[1::2]


@library.define(F.f1_score)
def f1_score(y: Tensor, t: Tensor, label_num: Index | None = None, ignore_label: Index = -1) -> tuple[Tensor, ...]:
    return classification_summary(y, t, label_num, 1.0, ignore_label)[2:]


@library.define(F.r2_score)
def r2_score(
    vm: Interpreter,
    pred: Tensor,
    true: Tensor,
    sample_weight: Tensor | None = None,
    multioutput: str = "uniform_average",
) -> Tensor:
    if sample_weight is not None:
        raise Raised(NotImplementedError("sample_weight"))
    expect.one_of("multioutput", multioutput, "uniform_average", "raw_values")
    expect.floats(pred)
    expect.floats(true)
    expect.same_shape(pred, true)
    residual, total = (op.ReduceSumSquare(true - guess, [0], 0) for guess in (pred, op.ReduceMean(true, [0])))
    scores = held_constant(vm, op.Where(op.equal(total, 0), 0, 1 - residual / total).astype(pred.dtype))
    return scores if multioutput == "raw_values" else op.ReduceMean(scores, None, 0)
