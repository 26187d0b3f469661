"""autograd's choices at ties and kinks, where they are not those of the IR's own rules.

While one of torch's functions is built for a gradient graph, each operator listed here gets a *surrogate*: a formula
whose gradient stands in for the operator's. So the choice goes with the node, and frameworks can meet in one graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from py2onnx import ops as op
from py2onnx.ops import Tensor
from py2onnx.ops.custom import Surrogate
from py2onnx.parser.interface import Interpreter


def _masked(keep: Tensor, x: Tensor) -> Tensor:
    return op.Where(keep, x, 0.0)


def _tie_is_shared(loses: Callable[[Tensor, Tensor], Tensor], y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    share = op.Where(op.Equal(a, b), op.tensor(0.5, y.dtype), 1.0)
    return _masked(~loses(a, b), a * share) + _masked(~loses(b, a), b * share)


def _equals_share(y: Tensor, x: Tensor, axes: Tensor, keepdims: int) -> Tensor:
    wins = op.Equal(x, y if keepdims else op.Unsqueeze(y, axes)) | op.IsNaN(x)
    return op.ReduceSum(_masked(wins, x), axes, keepdims) / op.ReduceSum(op.Cast(wins, x.dtype), axes, keepdims)


def _scattered_equals_share(
    scatter: Callable[..., Tensor],
    gather: Callable[..., Tensor],
    y: Tensor,
    *inputs: Tensor,
    reduction: str,
    **axis: Any,
) -> Tensor | None:
    if reduction not in ("max", "min"):
        return None
    x, indices, updates = inputs
    stays, wins = op.Equal(x, y), op.Equal(updates, gather(y, indices, **axis))
    count = scatter(op.Cast(stays, y.dtype), indices, op.Cast(wins, y.dtype), reduction="add", **axis)
    return scatter(_masked(stays, x), indices, _masked(wins, updates), reduction="add", **axis) / count


def _each_write_counts(
    y: Tensor, x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str
) -> Tensor | None:
    """Also one that a later write to the same place has replaced."""
    if reduction != "none":
        return _USUAL["ScatterElements"](y, x, indices, updates, axis=axis, reduction=reduction)
    cleared = op.ScatterElements(x, indices, op.zeros_like(updates), axis)
    return op.ScatterElements(cleared, indices, updates, axis, "add")


def clamped(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    inside, below, above = (x >= low) & (x <= high), (x < low) & (low < high), (x > high) | (high < low)
    return _masked(inside, x) + _masked(below, low) + _masked(above, high)


def _relu(y: Tensor, x: Tensor) -> Tensor:
    """A mask, so that an infinite gradient gives no NaN where the unit is off."""
    return op.Where(y <= 0, 0.0, x)


def _power(y: Tensor, base: Tensor, exponent: Tensor) -> Tensor | None:
    if exponent.const is not None and exponent.const.all():
        return None
    of_base = op.StopGradient(exponent * op.Pow(base, exponent - 1))
    of_exponent = op.StopGradient(op.Where(op.Equal(base, 0) & (exponent >= 0), 0.0, y * op.Log(base)))
    return _masked(~op.Equal(exponent, 0), base) * _masked(~op.Equal(exponent, 0), of_base) + exponent * of_exponent


def _flat_at_zero(build: Callable[..., Tensor], y: Tensor, x: Tensor, *others: Tensor) -> Tensor:
    return build(op.Where(op.Equal(x, 0), 1.0, x), *others)


_USUAL: dict[str, Surrogate] = {
    "Max": functools.partial(_tie_is_shared, op.Less),
    "Min": functools.partial(_tie_is_shared, op.Greater),
    "Pow": _power,
    "ReduceMax": _equals_share,
    "ReduceMin": _equals_share,
    "Relu": _relu,
    "ScatterElements": functools.partial(_scattered_equals_share, op.ScatterElements, op.GatherElements),
    "ScatterND": functools.partial(_scattered_equals_share, op.ScatterND, op.GatherND),
}
# A bound that is met exactly lets the gradient through, which is the IR's own choice.
_CLAMPING = {name: rule for name, rule in _USUAL.items() if name not in ("Max", "Min")}
# The root of a sum that is zero has no gradient.
_NORM = _CLAMPING | {"Sqrt": functools.partial(_flat_at_zero, op.Sqrt), "Pow": functools.partial(_flat_at_zero, op.Pow)}

_BY_FUNCTION = {
    name: surrogates
    for names, surrogates in (
        ("clamp clip clamp_min clamp_max fmax fmin margin_ranking_loss hinge_embedding_loss", _CLAMPING),
        ("cosine_embedding_loss", _CLAMPING),
        ("max_unpool2d max_unpool3d scatter", _USUAL | {"ScatterElements": _each_write_counts}),
        ("norm linalg_norm linalg_vector_norm linalg_matrix_norm frobenius_norm norm_except_dim renorm", _NORM),
        ("dist cdist pdist pairwise_distance cosine_similarity triplet_margin_loss std std_mean", _NORM),
    )
    for name in names.split()
}


def choosing_as(vm: Interpreter, function: str) -> AbstractContextManager[None]:
    """What is built in the block has the derivatives that autograd gives the function of that name."""
    return vm.builder.with_surrogates(_BY_FUNCTION.get(function.rstrip("_"), _USUAL) if vm.gradient else {})
