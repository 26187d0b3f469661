"""Pieces of different widths, laid end to end."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor
from py2onnx.passes.loops.flat.attempt import Attempt

SCATTERS = {"ReduceSum": "add", "ReduceMean": "add", "ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min"}


@dataclass(eq=False)
class Segments:
    widths: Tensor
    offsets: Tensor  # where each piece starts
    owners: Tensor  # for each element, the number of its piece

    @classmethod
    def of(cls, widths: Tensor, attempt: Attempt, *row: Tensor) -> Segments:
        """`row` has the sizes of one element."""
        attempt.require_room(op.ReduceSum(widths.astype(np.float64), keepdims=0), *(op.Max(size, 1) for size in row))
        attempt.settle()
        ends = op.CumSum(widths)
        total = op.Gather(op.Concat([op.tensor([0], np.int64), ends]), -1)
        marks = op.ScatterElements(op.full([total + 1], 0, np.int64), ends, op.full(ends.shape, 1, np.int64), 0, "add")
        return cls(widths, ends - widths, op.CumSum(marks)[:-1])

    @property
    def total(self) -> Tensor:
        return op.tensor(self.owners.size_of(0))

    def spread(self, x: Tensor) -> Tensor:
        """Each piece's row of `x`, for each of its elements."""
        return op.Gather(x, self.owners)

    def count_from(self, firsts: Tensor | int, steps: Tensor | int = 1) -> Tensor:
        """`firsts[k]`, `firsts[k] + steps[k]` and so on, through each piece `k`."""
        strides = self.spread(steps) if isinstance(steps, Tensor) and steps.ndim else steps
        return op.arange(self.total) * strides + self.spread(firsts - self.offsets * steps)

    def reduce(self, name: str, x: Tensor, attempt: Attempt) -> Tensor:
        """The reduction `name` of each piece of `x`."""
        kind, dtype = SCATTERS[name], x.dtype
        if dtype.kind == "b":
            x = x.astype(np.int32)
        elif dtype.kind == "f" and kind == "add":  # NumPy adds in pairs, and so drifts less than a scatter would
            x = x.astype(np.float64)
        start = op.full([self.widths.size_of(0), *x.shape[1:]], _identity(kind, dtype), x.dtype)
        result = combine(start, op.Unsqueeze(self.owners, [1]), x, kind, attempt)
        if name == "ReduceMean":
            result = result / op.Unsqueeze(self.widths.astype(x.dtype), range(1, x.ndim))
        return result.astype(dtype)


def _identity(kind: str, dtype: np.dtype) -> float:
    if kind in ("add", "mul") or dtype.kind == "b":
        return int(kind in ("mul", "min"))
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if kind == "max" else high


def combine(x: Tensor, places: Tensor, terms: Tensor, kind: str, attempt: Attempt) -> Tensor:
    """`x`, with each of `terms` in turn combined into its place."""
    if kind in ("max", "min") and x.dtype.kind == "f":  # a scatter loses NaN
        attempt.require(op.Not(op.IsNaN(terms)))
        attempt.require(op.Not(op.IsNaN(x)))
    return op.ScatterND(x, places, terms, kind)
