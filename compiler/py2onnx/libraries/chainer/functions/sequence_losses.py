"""Dynamic programmes over sequences: the linear-chain CRF and CTC. Each is one `Loop` over a padded batch."""

from __future__ import annotations

from typing import Any

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import ragged
from py2onnx.kernels.alignment import log_likelihood
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions import joining
from py2onnx.libraries.chainer.functions.indexing import OUT_OF_BOUNDS
from py2onnx.libraries.chainer.functions.losses import batch_mean
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.convention import Index, Tensors
from py2onnx.libraries.library import as_numpy
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


def _emissions(cost: Tensor, xs: Tensors) -> tuple[Tensor, Tensor, Tensor]:
    """The scores as `(steps, batch, labels)`, which of those steps exist, and the size of each step's batch."""
    steps = expect.batch(xs)
    sizes = steps.lengths
    expect.floats(cost, steps.rows)
    expect.rank(steps.rows, 2)
    expect.shape(cost, steps.rows.shape[1:] * 2)
    expect.that(op.ReduceMin(sizes[:-1] >= sizes[1:], keepdims=0), "batches in descending order of size")
    return steps.padded(steps.longest), op.arange(steps.longest) < sizes[:, None], sizes


@library.define(F.crf1d)
def crf1d(cost: Tensor, xs: Tensors, ys: Tensors, reduce: str = "mean") -> Tensor:
    x, alive, sizes = _emissions(cost, xs)
    labels = expect.batch(ys)
    expect.integers(labels.rows)
    expect.same_shape(sizes, labels.lengths)
    expect.that(op.ReduceMin(op.equal(sizes, labels.lengths), keepdims=0), "a label for each score")
    y = labels.padded(x.size_of(1))

    def step(trip: Tensor, alpha: Tensor) -> Any:
        advanced = op.ReduceLogSumExp(alpha[:, :, None] + cost, [1], 0) + x[trip + 1]
        return None, [op.Where(alive[trip + 1, :, None], advanced, alpha)], []

    log_z = op.ReduceLogSumExp(op.loop(x.size_of(0) - 1, None, [x[0]], step)[0][0], [1], 0)
    emitted = op.Squeeze(op.GatherElements(x, y[:, :, None], 2, OUT_OF_BOUNDS), [2])
    moved = op.Where(alive[1:], op.Gather(op.Reshape(cost, [-1]), y[:-1] * cost.size_of(0) + y[1:]), 0)
    return batch_mean(log_z - op.ReduceSum(emitted, [0], 0) - op.ReduceSum(moved, [0], 0), reduce)


@library.define(F.argmax_crf1d)
def argmax_crf1d(vm: Interpreter, cost: Tensor, xs: Tensors) -> PyValue:
    x, alive, sizes = _emissions(cost, xs)
    moves = x.size_of(0) - 1

    def forward(trip: Tensor, best: Tensor) -> Any:
        options, going = best[:, :, None] + cost, alive[trip + 1, :, None]
        pointers = op.Where(going, op.ArgMax(options, 1, 0), op.arange(cost.size_of(0)))
        return None, [op.Where(going, op.ReduceMax(options, [1], 0) + x[trip + 1], best)], [pointers]

    [best], [pointers] = op.loop(moves, None, [x[0]], forward)

    def backward(trip: Tensor, label: Tensor) -> Any:
        earlier = op.GatherElements(pointers[moves - 1 - trip], label, 1)
        return None, [earlier], [earlier]

    last = op.ArgMax(best, 1)
    path = op.Concat([last[None], op.loop(moves, None, [last], backward)[1][0]], 0)[::-1, :, 0].astype(np.int32)
    steps = ragged.pieces(ragged.unpadded(path, sizes), sizes)
    return new_variable(vm, op.ReduceMax(best, [1], 0)), library.wrap_result(vm, steps, as_numpy)


@library.define(F.connectionist_temporal_classification)
def connectionist_temporal_classification(
    x: Tensors,
    t: Tensor,
    blank_symbol: Index,
    input_length: Tensor | None = None,
    label_length: Tensor | None = None,
    reduce: str = "mean",
) -> Tensor:
    scores = joining.stack(x)
    expect.floats(scores)
    expect.rank(scores, 3)
    steps, batch, symbols = scores.shape
    expect.integers(t)
    expect.shape(t, (batch, t.size_of(-1)))
    for lengths in (input_length, label_length):
        if lengths is not None:
            expect.shape(lengths, [batch])
    op.check(op.less_equal(0, blank_symbol) & op.less(blank_symbol, symbols), AssertionError, "no such blank symbol")
    never = -1e4 if scores.dtype == np.float16 else -1e10
    log_p = op.LogSoftmax(scores, 2)
    return batch_mean(-log_likelihood(log_p, t, blank_symbol, input_length, label_length, never, OUT_OF_BOUNDS), reduce)
