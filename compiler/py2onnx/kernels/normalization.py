"""Statistics for normalisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from py2onnx import ops as op
from py2onnx.ops import Tensor

_WHITENING_STEPS = 60  # each gains a factor of 2.25 on the smallest eigenvalue, so this covers all of float64


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The centred `x`, its mean and its variance, all of the same rank."""
    mean = op.ReduceMean(x, axes)
    centred = x - mean
    return centred, mean, op.ReduceMean(centred * centred, axes)


def inverse_root(matrices: Tensor, identity: Tensor) -> Tensor:
    """Of positive definite matrices, by the coupled Newton-Schulz iteration: ONNX has no eigendecomposition."""
    trace = op.ReduceSum(matrices * identity, [1, 2])

    def step(trip: Tensor, root: Tensor, inverse: Tensor) -> Any:
        correction = identity * 1.5 - inverse @ root * 0.5
        return None, [root @ correction, correction @ inverse], []

    inverse: Tensor = op.loop(_WHITENING_STEPS, None, [matrices / trace, op.Expand(identity, matrices.shape)], step)[0][
        1
    ]
    return inverse / op.Sqrt(trace)


def standardized_in_groups(x: Tensor, groups: int, eps: float | Tensor) -> Tensor:
    """`x`, with mean 0 and variance 1 in each item's groups of channels."""
    batch, channels, *space = x.shape
    centred, _, variance = moments(op.Reshape(x, [batch, groups, math.prod(space) * (channels // groups)]), [2])
    return op.Reshape(centred / op.Sqrt(variance + eps), x.shape)
