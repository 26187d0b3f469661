"""Rules for the operators that pick, replace or rearrange elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.gradients import from_the_front
from py2onnx.autodiff.rules.step import Rule, Step, constant_ints, masked
from py2onnx.autodiff.terms import Points, Rows, Term
from py2onnx.ops import Tensor


def _concat(s: Step, g: Tensor, *parts: Tensor) -> list[Tensor]:
    return op.Split(g, [s.size(part, s["axis"]) for part in parts], s["axis"])


def _tile(s: Step, g: Tensor, x: Tensor, repeats: Tensor) -> Tensor:
    shape = [size for axis, length in enumerate(s.shape(x)) for size in (op.Gather(repeats, axis), length)]
    return op.ReduceSum(op.Reshape(g, shape), range(0, 2 * x.ndim, 2), keepdims=0)


def _slice(
    s: Step, g: Tensor, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor, steps: Tensor | None = None
) -> Any:
    listed, shape = constant_ints(axes), s.shape(x)
    bounds = {
        axis: (op.Gather(starts, k), op.Gather(ends, k), op.tensor(1) if steps is None else op.Gather(steps, k))
        for k, axis in enumerate(listed)
    }

    def rows(axis: int) -> Rows:
        start, end, step = bounds[axis]
        return Rows((op.Slice(op.arange(shape[axis]), [start], [end], [0], [step]), g), 1, axis=axis)

    if s.in_loop and len(listed) == 1 and _is_moving_window(*bounds[listed[0]][:2]):
        return rows(listed[0])
    before: list[Any] = [0] * x.ndim
    after: list[Any] = [0] * x.ndim
    for axis, (start, _, step) in bounds.items():
        if step.const is not None and step.const == 1:
            before[axis] = op.Clip(from_the_front(start, shape[axis]), 0, shape[axis])
            after[axis] = shape[axis] - s.size(s.y, axis) - before[axis]
        elif step.const is not None and step.const == -1 and s.y.dims[axis] == x.dims[axis]:
            g = op.Slice(g, [-1], [op.INT64_MIN], [axis], [-1])
        elif len(listed) == 1:
            return rows(axis)  # such as the gates `x[:, k::4]`, which then merge into one scatter
        else:
            g = rows(axis).dense([shape[k] if k == axis else size for k, size in enumerate(s.shape(g))])
    return op.Pad(g, before + after)


def _is_moving_window(start: Tensor, end: Tensor) -> bool:
    """As in `x[t : t + 3]`. The parts of a slice that grows would add up to more than the whole."""
    return start.const is None and isinstance(op.as_size(end) - op.as_size(start), int)


def _pad(s: Step, g: Tensor, x: Tensor, pads: Tensor, fill: Tensor | None = None) -> list[Any]:
    if s["mode"] == "constant":
        return [lambda: op.Pad(g, -pads), None, lambda: _fill_gradient(s, g, x, pads)]
    for axis, size in enumerate(s.shape(x)):
        if x.dims[axis] != s.y.dims[axis]:
            sources = op.Pad(op.arange(size), [pads[axis], pads[axis + x.ndim]], mode=s["mode"])
            g = Rows((sources, g), 1, axis=axis).dense([size if k == axis else n for k, n in enumerate(s.shape(g))])
    return [g]


def _fill_gradient(s: Step, g: Tensor, x: Tensor, pads: Tensor) -> Tensor:
    is_border = op.Pad(op.full(s.shape(x), False), pads, True)
    return op.ReduceSum(masked(is_border, g), keepdims=0)


def _gather(s: Step, g: Tensor, x: Tensor, indices: Tensor) -> Term:
    return Rows((op.Cast(indices, np.int64), g), indices.ndim, axis=s["axis"])


def _gather_nd(s: Step, g: Tensor, x: Tensor, indices: Tensor) -> Term:
    shape = [*s.shape(indices)[:-1], 1]
    batches = [
        op.Expand(op.Unsqueeze(op.arange(s.size(x, axis)), range(1, indices.ndim - axis)), shape)  # type: ignore[arg-type]
        for axis in range(s["batch_dims"])
    ]
    return Points((op.Concat([*batches, indices], -1), g), indices.ndim - 1)


def _compress(s: Step, g: Tensor, x: Tensor, condition: Tensor) -> Tensor | Term:
    rows = Rows((op.NonZero(condition)[0], g), 1, axis=s.node.attributes.get("axis", 0))
    if "axis" in s.node.attributes:
        return rows
    return op.Reshape(rows.dense([op.tensor(math.prod(s.shape(x)))]), s.shape(x))


def _scatter(s: Step, g: Tensor, x: Tensor, updates: Tensor, put: Any, get: Any) -> list[Any]:
    """`put(into, updates, reduction)` scatters, and `get(source)` gathers, at the node's indices."""
    reduction, y = s["reduction"], s.y
    if reduction == "add":
        return [g, None, lambda: get(g)]
    if reduction in ("max", "min"):  # each of equals gets all of it, as in a reduction
        return [lambda: masked(op.Equal(x, y), g), None, lambda: masked(op.Equal(updates, get(y)), get(g))]
    if reduction == "mul":

        def of_factors() -> Tensor:
            is_zero = op.Equal(updates, 0)
            factors, zeros = op.Where(is_zero, 1.0, updates), op.Cast(is_zero, g.dtype)
            is_only_zero = op.Equal(get(put(s.zeros(x), zeros, "add")), zeros)
            return masked(is_only_zero, get(g * put(x, factors, "mul")) / factors)

        return [lambda: put(g, updates, "mul"), None, of_factors]
    return [lambda: put(g, s.zeros(updates), "none"), None, lambda: _of_last_writers(s, g, x, updates, put, get)]


def _of_last_writers(s: Step, g: Tensor, x: Tensor, updates: Tensor, put: Any, get: Any) -> Tensor:
    indices = Tensor(s.node.inputs[1])  # type: ignore[arg-type]
    tuples = indices.dims[:-1] if s.node.op == "ScatterND" else [indices.dims[s["axis"]]]
    if all(size == 1 for size in tuples):
        return op.tensor(get(g))
    shape = s.shape(updates)
    order = op.Reshape(op.arange(math.prod(shape)), shape)
    return masked(op.Equal(get(put(op.full(s.shape(x), 0, np.int64), order, "none")), order), get(g))


def _scatter_nd(s: Step, g: Tensor, x: Tensor, indices: Tensor, updates: Tensor) -> list[Any]:
    def put(into: Tensor, new: Tensor, reduction: str) -> Tensor:
        return op.ScatterND(into, indices, new, reduction)

    return _scatter(s, g, x, updates, put, lambda source: op.GatherND(source, indices))


def _scatter_elements(s: Step, g: Tensor, x: Tensor, indices: Tensor, updates: Tensor) -> list[Any]:
    def put(into: Tensor, new: Tensor, reduction: str) -> Tensor:
        return op.ScatterElements(into, indices, new, s["axis"], reduction)

    return _scatter(s, g, x, updates, put, lambda source: op.GatherElements(source, indices, s["axis"]))


def _range(s: Step, g: Tensor, start: Tensor, limit: Tensor, step: Tensor) -> list[Any]:
    counts = op.Cast(op.arange(s.size(s.y, 0)), g.dtype)
    return [op.ReduceSum(g, keepdims=0), None, op.ReduceSum(g * counts, keepdims=0)]


def _depth_to_space(s: Step, g: Tensor, x: Tensor) -> Tensor:
    block, (batch, _, height, width) = s["blocksize"], s.shape(x)
    blocks = op.Reshape(g, [batch, s.size(s.y, 1), height, block, width, block])
    order = [0, 3, 5, 1, 2, 4] if s["mode"] == "DCR" else [0, 1, 3, 5, 2, 4]
    return op.Reshape(op.Transpose(blocks, order), s.shape(x))


RULES: dict[str, Rule] = {
    "Reshape": lambda s, g, x, shape: op.Reshape(g, s.shape(x)),
    "Unsqueeze": lambda s, g, x, axes: op.Squeeze(g, axes),
    "Squeeze": lambda s, g, x, axes: op.Unsqueeze(g, axes),
    "Transpose": lambda s, g, x: op.Transpose(g, np.argsort(s["perm"]).tolist()),
    "Expand": lambda s, g, x, shape: s.sum_to(g, x),
    "Tile": _tile,
    "Concat": _concat,
    "Split": lambda s, g, x, sizes: op.Concat(s.all_gradients(), s["axis"]),
    "Slice": _slice,
    "Pad": _pad,
    "Trilu": lambda s, g, x, k: op.Trilu(g, k, s["upper"]),
    "Gather": _gather,
    "GatherElements": lambda s, g, x, indices: op.ScatterElements(s.zeros(x), indices, g, s["axis"], "add"),
    "GatherND": _gather_nd,
    "Compress": _compress,
    "ScatterND": _scatter_nd,
    "ScatterElements": _scatter_elements,
    "Range": _range,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": lambda s, g, x: op.DepthToSpace(g, s["blocksize"]),
}
