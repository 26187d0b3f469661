"""Moving, picking and broadcasting along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Size
from py2onnx.ops import Tensor
from py2onnx.ops.emission import differ, show


def flat(x: Tensor) -> Tensor:
    return op.Reshape(x, [-1])


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` and an axis counted from the front. None stands for the only axis of the flattened array."""
    x = flat(x) if axis is None or not x.ndim else x
    return x, op.normalize_axis(axis or 0, x.ndim)


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """`np.moveaxis`, for one axis."""
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return op.Transpose(x, order)


def at(x: Tensor, axis: int, index: Any) -> Tensor:
    """`x` with an integer or a slice applied to one axis."""
    return x[(*[slice(None)] * (axis % x.ndim), index)]


def every(condition: Tensor) -> Tensor:
    """Whether all elements are true, as a scalar."""
    return op.ReduceMin(op.Cast(condition, bool), keepdims=0)


def fit_like(data: Tensor, target: Tensor) -> Tensor:
    return Tensor(data.value) if data.dims == target.dims else fit(data, target.shape)


def fit(data: Tensor, shape: Sequence[int | Tensor]) -> Tensor:
    """`data` broadcast to exactly `shape`, as the right side of an assignment is."""
    wanted: list[Size] = [op.current().resolve(op.as_size(size)) for size in shape]
    extra = max(data.ndim - len(wanted), 0)
    pairs = zip(reversed(data.dims), [*reversed(wanted), *[1] * extra])
    if any(isinstance(have, int) and have != 1 and differ(have, want) for have, want in pairs):
        message = f"could not broadcast input array from shape {show(data.dims)} into shape {show(wanted)}"
        raise Raised(ValueError(message))
    data = op.Squeeze(data, range(extra))
    if data.dims == tuple(wanted):
        return data
    data = op.Expand(data, shape)
    # Expand also stretches a 1 in `shape`, which the reshape then rejects.
    return data if data.dims == tuple(wanted) else op.Reshape(data, shape)


def diagonals(rows: int | Tensor, columns: int | Tensor) -> Tensor:
    """For each element of a matrix, the diagonal that it lies on."""
    return op.arange(columns) - op.Unsqueeze(op.arange(rows), [1])


def diagonal_of(x: Tensor, offset: int | Tensor = 0, axis1: int = -2, axis2: int = -1) -> Tensor:
    if x.ndim < 2:
        raise Raised(ValueError("diag requires an array of at least two dimensions"))
    pair = op.normalize_axes([axis1, axis2], x.ndim)
    x = op.Transpose(x, [*(axis for axis in range(x.ndim) if axis not in pair), *pair])
    *batch, rows, columns = x.shape
    down, right = op.maximum(-offset, 0), op.maximum(offset, 0)
    places = op.arange(op.minimum(rows - down, columns - right)) * (columns + 1) + (down * columns + right)
    return op.Gather(op.Reshape(x, [*batch, rows * columns]), places, -1)


def as_matrix(x: Tensor, leading: int = 1) -> Tensor:
    """`x` with its `leading` axes merged into rows, and the rest into columns."""
    return op.Reshape(x, [math.prod(x.shape[:leading]), math.prod(x.shape[leading:])])
