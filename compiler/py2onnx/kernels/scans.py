"""Running combinations along an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from py2onnx import ops as op
from py2onnx.kernels.axes import at, fit_like, moved
from py2onnx.ops import Tensor


def running(x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`ufunc.accumulate`, one element after the other."""
    rows = moved(x, axis, 0)
    length = rows.size_of(0)

    def step(index: Tensor, so_far: Tensor) -> Any:
        result = fit_like(combine(so_far, op.Gather(rows, index + 1)), so_far)
        return None, [result], [result]

    def nonempty() -> Tensor:
        _, [rest] = op.loop(length - 1, None, [rows[0]], step)
        return op.Concat([rows[:1], op.Reshape(rest, (length - 1, *rows.shape[1:]))])

    return moved(op.Reshape(op.cond(op.tensor(length) > 0, nonempty, lambda: rows), rows.shape), 0, axis)


def running_by_doubling(x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The same in a logarithmic number of trips, for an operation whose grouping does not matter."""
    length = op.tensor(x.size_of(axis))

    def step(_: Tensor, reach: Tensor, partial: Tensor) -> Any:
        merged = combine(at(partial, axis, slice(-reach)), at(partial, axis, slice(reach, None)))
        joined = op.Reshape(op.Concat([at(partial, axis, slice(reach)), merged], axis), x.shape)
        return reach * 2 < length, [reach * 2, joined], []

    return op.tensor(op.loop(None, length > 1, [1, x], step)[0][1])


def cumulative_product(x: Tensor, axis: int) -> Tensor:
    """Floats are multiplied in order, since a regrouped product may overflow where the running one does not."""
    return (running if x.dtype.kind == "f" else running_by_doubling)(x, axis, op.Mul)
