"""Rules for reductions and sorting: NaN, empty axes, and exact integers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.exposure import Exposure
from py2onnx.backend.rules.call import Call, Rule, constant_ints, is_positive
from py2onnx.ir import TensorType, dims
from py2onnx.ops import Tensor
from py2onnx.ops.emission import producer

_UNROLLED_PRODUCT = 8


def _count(x: Tensor, axes: list[int]) -> Tensor:
    return op.tensor(math.prod(x.size_of(axis) for axis in axes))


def _failing_when_empty(rule: Rule) -> Rule:
    def apply(call: Call) -> Tensor | None:
        if call.failure is None:
            return rule(call)  # type: ignore[return-value]
        [result] = replace(call, failure=None).lowered()
        is_empty = op.Equal(_count(call[0], constant_ints(call[1])), 0)
        return op.Gather(op.Unsqueeze(result, [0]), op.Cast(is_empty, np.int64), failure=call.failure)

    return apply


def _unless_tested(rule: Rule) -> Rule:
    """Where the operand is known to hold no NaN, the runtime's kernel is right."""

    def apply(call: Call) -> Tensor | None:
        if call.attributes.get("tested"):
            return call.without("tested").native()[0]
        return rule(call)  # type: ignore[return-value]

    return apply


def _absolute_sum(call: Call) -> Tensor:
    if op.current().region.parent is None:  # faster on large tensors; in a loop, one node fewer counts for more
        return replace(call, name="ReduceSum").on(abs(call[0])).native()[0]
    return replace(call, name="ReduceL1").native()[0]


def _extreme(call: Call) -> Tensor | None:
    """The runtime may skip a NaN. The sum of the absolute values keeps it, and otherwise never wins."""
    if call.dtype.kind != "f":
        return None
    [extreme], bound = call.native(), _absolute_sum(call)
    return op.Min(extreme, bound) if call.name == "ReduceMax" else op.Max(extreme, -bound)


def _log_sum_exp(call: Call) -> Tensor:
    """In the runtime an infinity hides a NaN, and after a leading -inf very negative numbers underflow."""
    x, axes, limit = call[0], constant_ints(call[1]), float(np.finfo(call.dtype).max)
    kept = TensorType(x.dtype, tuple(1 if axis in axes else size for axis, size in enumerate(x.dims)))
    shift = op.Clip(replace(call, name="ReduceMax", types=[kept]).on(keepdims=1).native()[0], -limit, limit)
    [total] = replace(call, name="ReduceSum", types=[kept]).on(op.Exp(x - shift), keepdims=1).native()
    result = op.Log(total) + shift
    return result if call.attributes["keepdims"] else op.Squeeze(result, axes)


def _from_zero(call: Call) -> Tensor:
    """NumPy starts a sum at 0.0, so that it is never -0.0."""
    [total] = call.native()
    return total + 0.0 if Exposure.ZERO_SIGN in call.exposure else total


def _mean(call: Call) -> Tensor:
    """The runtime's mean of nothing is 0."""
    x, axes = call[0], constant_ints(call[1])
    if is_positive(*(x.dims[axis] for axis in axes)):
        return _from_zero(call)
    return _from_zero(replace(call, name="ReduceSum")) / op.Cast(_count(x, axes), x.dtype)


def _sum(call: Call) -> Tensor | None:
    """The runtime adds int64 in float64, which is exact for small numbers only. A product with ones always is."""
    x, axes = call[0], constant_ints(call[1])
    if x.dtype.kind == "f":
        return _from_zero(call)
    if _is_small(x):
        return None
    x = op.Transpose(x, [axis for axis in range(x.ndim) if axis not in axes] + axes)
    for _ in axes:
        x = op.MatMul(x, op.full(op.Shape(x, -1), 1, x.dtype))
    return op.Unsqueeze(x, axes) if call.attributes["keepdims"] else x


def _is_small(x: Tensor) -> bool:
    """Whether `x` was widened from 16 bits or fewer."""
    source = producer(x, "Cast")
    if x.dtype.kind == "f" or x.dtype.itemsize <= 2:
        return x.dtype.kind != "f"
    return source is not None and (x.dtype.kind == "i" or source[0].dtype.kind != "i") and _is_small(source[0])


def _running_sum(call: Call) -> Tensor | None:
    """NumPy rounds each partial sum of float16, and the runtime none."""
    if call.dtype != np.float16:
        return None
    x, [axis] = call[0], constant_ints(call[1])
    rows = op.Transpose(x, [axis, *range(axis), *range(axis + 1, x.ndim)])
    order = slice(None, None, -1 if call.attributes["reverse"] else 1)
    rows = rows[order]

    def step(at: Tensor, before: Tensor) -> tuple[None, list[Tensor], list[Tensor]]:
        after = before + op.Gather(rows, at)
        return None, [after], [before if call.attributes["exclusive"] else after]

    [sums] = op.loop(rows.size_of(0), None, [op.full(rows.shape[1:], 0, x.dtype)], step)[1]
    sums.value.type = TensorType(x.dtype, tuple(dims.fresh() for _ in x.dims))  # no steps give no shape of a row
    return op.Transpose(op.Reshape(sums, rows.shape)[order], [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])


def _all_moderate(call: Call) -> Tensor:
    """One pass over each operand. A NaN or an overflow stays in the sum."""
    sums, dtype = [], np.result_type(np.float32, *(x.type.dtype for x in call.inputs if x is not None))
    for x in map(call.__getitem__, range(len(call.inputs))):
        sums += Call("ReduceSumSquare", [op.Cast(x, dtype).value], [TensorType(dtype, ())], {"keepdims": 0}).native()
    [total] = sums if len(sums) == 1 else Call("Sum", [x.value for x in sums], [sums[0].value.type], {}).native()
    return total < np.inf


def _prod(call: Call) -> Tensor | None:
    """The runtime multiplies int64 in float64."""
    x, axes = call[0], constant_ints(call[1])
    if x.dtype.kind == "f":
        return None
    for axis in reversed(axes):
        x = _product_along(x, axis)
    return op.Unsqueeze(x, axes) if call.attributes["keepdims"] else x


def _product_along(x: Tensor, axis: int) -> Tensor:
    length = x.size_of(axis)
    if isinstance(length, int) and 0 < length <= _UNROLLED_PRODUCT:
        return op.tensor(math.prod(op.Gather(x, index, axis) for index in range(length)))
    ones = op.full(x.shape[:axis] + x.shape[axis + 1 :], 1, x.dtype)
    return op.tensor(
        op.loop(length, None, [ones], lambda i, so_far: (None, [so_far * op.Gather(x, i, axis)], []))[0][0]
    )


def _position_of_extreme(call: Call) -> Tensor | None:
    """ArgMax may skip a NaN. TopK takes it for the largest value, and puts the first of equals first."""
    x, axis = call[0], call.attributes["axis"]
    if x.dtype.kind != "f":
        return None
    _, position = op.TopK(x if call.name == "ArgMax" else -x, 1, axis)
    return position if call.attributes["keepdims"] else op.Squeeze(position, [axis])


def _top_k(call: Call) -> list[Tensor] | None:
    """ONNX wants a `k` of at least 1."""
    if is_positive(*(call[1].value.sizes or [0])):
        return None

    def nothing() -> list[Tensor]:
        values = op.Slice(call[0], [0], [0], [call.attributes["axis"]])
        return [values, op.Cast(values, np.int64)]

    return list(op.cond(op.Equal(op.Reshape(call[1], []), 0), nothing, call.native))


def _without_nan(x: Tensor) -> Tensor:
    """Numbers in the order of `x`, with NaN beyond infinity."""
    x = op.Cast(x, np.float64)
    return op.Where(op.IsNaN(x), math.inf, op.Min(x, float(np.finfo(np.float64).max)))


def _unique(call: Call) -> list[Tensor] | None:
    if call.dtype.kind != "f":
        return None
    _, first, *rest = call.on(_without_nan(call[0])).giving(np.dtype(np.float64)).native()
    return [op.Gather(call[0], first, call.attributes.get("axis", 0)), first, *rest]


RULES: dict[str, Rule] = {
    "AllModerate": _all_moderate,
    "ArgMax": _unless_tested(_position_of_extreme),
    "ArgMin": _unless_tested(_position_of_extreme),
    "CumSum": _running_sum,
    "ReduceMax": _failing_when_empty(_unless_tested(_extreme)),
    "ReduceMean": _failing_when_empty(_mean),
    "ReduceMin": _failing_when_empty(_unless_tested(_extreme)),
    "ReduceProd": _failing_when_empty(_prod),
    "ReduceSum": _failing_when_empty(_sum),
    "ReduceLogSumExp": _failing_when_empty(_log_sum_exp),
    "TopK": _top_k,
    "Unique": _unique,
}
