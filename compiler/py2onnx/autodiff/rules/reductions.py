"""Rules for reductions, scans, sorting and the softmax."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.rules.step import Rule, Step, constant_ints, masked
from py2onnx.autodiff.terms import Rows
from py2onnx.ops import Tensor


def _reduction(spread: Callable[[Step, Tensor, Tensor, Tensor, list[int]], Tensor]) -> Rule:
    """`spread(step, g, x, y, axes)` gets `g` and `y` with the reduced axes kept."""

    def rule(s: Step, g: Tensor, x: Tensor, axes: Tensor) -> Tensor:
        dropped = [] if s["keepdims"] else constant_ints(axes)
        return spread(s, op.Unsqueeze(g, dropped), x, op.Unsqueeze(s.y, dropped), constant_ints(axes))

    return rule


def _mean(s: Step, g: Tensor, x: Tensor, y: Tensor, axes: list[int]) -> Tensor:
    return s.expand(g / op.Cast(math.prod(s.size(x, axis) for axis in axes), g.dtype), x)


def _product(s: Step, g: Tensor, x: Tensor, y: Tensor, axes: list[int]) -> Tensor:
    """The product of the other elements, without dividing by a zero."""
    is_zero = op.Equal(x, 0)
    factors, zeros = op.Where(is_zero, 1.0, x), op.Cast(is_zero, np.int32)
    return masked(op.Equal(op.ReduceSum(zeros, axes), zeros), g * op.ReduceProd(factors, axes) / factors)


def _global_max(s: Step, g: Tensor, x: Tensor) -> Tensor:
    shape = s.shape(x)
    flat = op.Reshape(x, [*shape[:2], math.prod(shape[2:])])
    spread = op.ScatterElements(s.zeros(flat), op.ArgMax(flat, 2), op.Reshape(g, [*shape[:2], 1]), 2)
    return op.Reshape(spread, shape)


def _top_k(s: Step, g: Tensor, x: Tensor, k: Tensor) -> Tensor:
    return op.ScatterElements(s.zeros(x), s.node.outputs[1], g, s["axis"])


def _unique(s: Step, g: Tensor, x: Tensor) -> Rows:
    return Rows((Tensor(s.node.outputs[1]), g), 1, axis=s.node.attributes.get("axis", 0))


def _softmax(s: Step, g: Tensor, x: Tensor) -> Tensor:
    weighted = g * s.y
    return weighted - s.y * op.ReduceSum(weighted, [s["axis"]])


_EXTREME = _reduction(lambda s, g, x, y, axes: masked(op.Equal(x, y), g))  # each of equals gets all of it

RULES: dict[str, Rule] = {
    "ReduceSum": _reduction(lambda s, g, x, y, axes: s.expand(g, x)),
    "ReduceMean": _reduction(_mean),
    "ReduceProd": _reduction(_product),
    "ReduceMax": _EXTREME,
    "ReduceMin": _EXTREME,
    "ReduceLogSumExp": _reduction(lambda s, g, x, y, axes: g * op.Exp(x - y)),
    "GlobalAveragePool": lambda s, g, x: _mean(s, g, x, s.y, list(range(2, x.ndim))),
    "GlobalMaxPool": _global_max,
    "CumSum": lambda s, g, x, axis: op.CumSum(g, axis, s["exclusive"], 1 - s["reverse"]),
    "TopK": _top_k,
    "Unique": _unique,
    "Softmax": _softmax,
    "LogSoftmax": lambda s, g, x: g - op.Exp(s.y) * op.ReduceSum(g, [s["axis"]]),
}
