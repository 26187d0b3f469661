"""Connectionist temporal classification: the likelihood of labels, summed over all their alignments with the steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure
from py2onnx.ops import Tensor


def log_likelihood(
    log_p: Tensor,
    labels: Tensor,
    blank: int | Tensor,
    step_counts: Tensor | None,
    label_counts: Tensor | None,
    never: float,
    no_such_label: Failure,
) -> Tensor:
    """`log_p` is `(steps, batch, symbols)`. The finite `never` stands for the logarithm of 0, to keep gradients finite.

    The path has a blank before, between and after the labels. It may skip a blank between two different labels.
    """
    steps, batch, _ = log_p.shape
    places = op.arange(labels.size_of(1) * 2 + 1)
    padded = op.Pad(labels.astype(np.int64), [0, 0, 0, 1])
    path = op.Where(op.equal(places % 2, 1), op.Gather(padded, places // 2, 1), blank)
    may_skip = op.not_equal(path, op.Gather(path, op.Max(places - 2, 0), 1))
    emitted = op.Max(op.GatherElements(log_p, op.Expand(path, (steps, batch, places.size)), 2, no_such_label), never)

    def step(trip: Tensor, alpha: Tensor) -> Any:
        shifted = op.Pad(alpha, [0, 2, 0, 0], never)
        sources = [alpha, shifted[:, 1:-1], op.Where(may_skip, shifted[:, :-2], never)]
        advanced = op.ReduceLogSumExp(op.Concat([source[None] for source in sources]), [0], 0) + emitted[trip]
        advanced = op.Reshape(advanced, alpha.shape)
        return None, [advanced if step_counts is None else op.Where(trip < step_counts[:, None], advanced, alpha)], []

    start = op.Expand(op.Where(places > 0, never, 0).astype(log_p.dtype), (batch, places.size))
    alpha = op.loop(steps, None, [start], step)[0][0]
    last = op.tensor(labels.size_of(1) if label_counts is None else label_counts[:, None]) * 2
    ends = op.Where(op.equal(places, last) | op.equal(places, last - 1), alpha, -np.inf)
    return op.ReduceLogSumExp(ends, [1], 0)
