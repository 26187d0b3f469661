"""Cutting a signal into overlapping frames, and adding frames up again. A frame is a column of the last two axes."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.kernels.fourier import Length, resized
from py2onnx.ops import Tensor


def frames(signal: Tensor, size: Length, hop: Length, count: Length) -> Tensor:
    return op.Gather(signal, op.arange(size)[:, None] + op.arange(count) * hop, -1)


def overlap_add(columns: Tensor, hop: Length) -> Tensor:
    """Each frame is cut into pieces of `hop` samples, and its `i`th piece is delayed by `i` frames."""
    *batch, size, count = columns.shape
    pieces, axis = (size + hop - 1) // hop, len(batch)
    cut = op.Reshape(resized(columns, axis, pieces * hop), [*batch, pieces, hop, count])
    rows = resized(op.Transpose(cut, [*range(axis), axis, axis + 2, axis + 1]), axis + 1, count + pieces)
    # Read as rows that are one shorter, each row starts one later than the last.
    shorter = count + pieces - 1
    flat = op.Reshape(rows, [*batch, pieces * (count + pieces), hop])
    delayed = op.Reshape(flat[..., : pieces * shorter, :], [*batch, pieces, shorter * hop])
    return resized(op.ReduceSum(delayed, [axis], 0), axis, size + hop * (count - 1))
