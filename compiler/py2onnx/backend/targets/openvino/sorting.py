"""The rules for `Unique`, and for `TopK`, through which sorts and arg-maxes go."""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules import dtypes, lower
from py2onnx.backend.rules.call import Call, Rule, is_positive
from py2onnx.backend.targets.openvino.common import any_of, usual, zero_or_failure
from py2onnx.ir import Failure, TensorType, Type
from py2onnx.ops import Tensor

_LARGEST_KEY = 2e9  # int32 holds it
_TOO_MANY_TIES = Failure(OverflowError, "OpenVINO cannot sort this many equal elements in their order")


def _top_k(call: Call) -> list[Tensor]:
    """Equal elements come in any order, and NaN anywhere."""
    if (widened := dtypes.widen(call)) is not None:
        return widened
    x, axis, largest = call[0], call.attributes["axis"], call.attributes["largest"]
    k = op.Reshape(call[1], [])

    def positions() -> Tensor:
        rows = op.Transpose(x, [*range(axis), *range(axis + 1, x.ndim), axis])
        return op.Transpose(_first_positions(rows, k, largest), [*range(axis), x.ndim - 1, *range(axis, x.ndim - 1)])

    def nothing() -> Tensor:
        return op.full([*x.shape[:axis], k, *x.shape[axis + 1 :]], 0, np.int64)

    fits = op.Cast(op.greater(k, x.size_of(axis)), np.int64)
    k = k + zero_or_failure(fits, call.failure) if fits.const is None else k
    found = op.tensor(op.cond(op.And(k > 0, op.greater(x.size, 0)), positions, nothing))
    if x.dtype.kind != "f" and is_positive(*(call[1].value.sizes or [0])):
        return [usual(call), found]
    return [op.GatherElements(x, found, axis), found]


def _first_positions(x: Tensor, k: Tensor, largest: int) -> Tensor:
    """The kernel is right on distinct integers. So one such key picks the elements, and another orders them."""
    length, places = x.size_of(-1), op.arange(x.size_of(-1))
    is_nan = op.IsNaN(x) if x.dtype.kind == "f" else op.full(x.shape, False)
    numbers = op.Where(is_nan, math.inf, x) if x.dtype.kind == "f" else x
    bound = _unordered_top(numbers, k, largest)[0][..., -1:]
    tier = op.Where(op.Equal(numbers, bound), 1, op.Where(numbers > bound if largest else numbers < bound, 3, -1))
    tier = tier + op.Cast(is_nan, np.int64) * (1 if largest else -1)
    chosen = _unordered_top(tier * length - places, k, 1)[1]
    if k.const is not None and k.const == 1:
        return chosen
    # Among equals, `chosen` is in order. Each run of equals gets a number, as does each stretch between two runs.
    ordered, order = _unordered_top(op.GatherElements(numbers, chosen, -1), k, largest)
    none = op.full([*x.shape[:-1], 1], False)
    same = op.Concat([none, op.Equal(ordered[..., 1:], ordered[..., :-1]), none], -1)
    is_tied = same[..., :-1] | same[..., 1:]
    starts = ~same[..., :-1] & (is_tied | op.Concat([none, is_tied[..., :-1]], -1))
    run = op.CumSum(op.Cast(starts, np.int64), -1)
    overflows = op.Cast(any_of(op.Cast(run + 1, np.float32) * op.Cast(k, np.float32) > _LARGEST_KEY), np.int64)
    key = run * k + op.Where(is_tied, order, op.arange(k)) + zero_or_failure(overflows, _TOO_MANY_TIES)
    return op.GatherElements(chosen, op.GatherElements(order, _unordered_top(key, k, 0)[1], -1), -1)


def _unordered_top(x: Tensor, k: Tensor, largest: int) -> list[Tensor]:
    shape = (*x.dims[:-1], op.as_size(k))
    types: list[Type] = [TensorType(x.dtype, shape), TensorType(np.dtype(np.int64), shape)]
    attributes = {"axis": x.ndim - 1, "largest": largest}
    return Call("TopK", [x.value, op.Unsqueeze(k, [0]).value], types, attributes).native()


def _unique(call: Call) -> list[Tensor]:
    """It finds one element in an empty operand."""
    x, axis = call[0], call.attributes.get("axis")

    def nothing() -> list[Tensor]:
        return [op.Reshape(x, [0]) if axis is None else x, *[op.full([0], 0, np.int64)] * (len(call.types) - 1)]

    length = x.size if axis is None else x.size_of(axis)
    return list(op.cond(op.greater(length, 0), lambda: list(map(Tensor, lower(call))), nothing))


RULES: dict[str, Rule] = {
    "TopK": _top_k,
    "Unique": _unique,
}
