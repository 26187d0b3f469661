"""The weights with which `Resize` and `GridSample` mix the neighbours of a point."""

from __future__ import annotations

from collections.abc import Callable

from py2onnx.ops.core import Tensor, tensor


def cubic_near(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys' cubic filter, up to a distance of 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def cubic_far(distance: Tensor, a: float = -0.75) -> Tensor:
    """Likewise from 1 to 2."""
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


# The weights of the neighbours of a point, from how far it lies past the last one before it.
WEIGHTS: dict[str, Callable[[Tensor], list[Tensor]]] = {
    "nearest": lambda t: [tensor(1, t.dtype)],
    "linear": lambda t: [1 - t, t],
    "cubic": lambda t: [cubic_far(1 + t), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t)],
}
