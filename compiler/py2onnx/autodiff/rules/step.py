"""What a rule is given.

A rule is `rule(step, g, *inputs)`, where `g` is the gradient of the first output. It returns the contribution to the
first input, or a list with one for each. An item may be a function, which is called only if that input has a gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from py2onnx import ops as op
from py2onnx.autodiff.sizes import Sizes
from py2onnx.autodiff.terms import Summed, Term
from py2onnx.ir import Dim, Node, Region
from py2onnx.ops import Tensor

Rule: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Perhaps:
    """A contribution that there is only if `given`. Otherwise it is zeros."""

    gradient: Tensor
    given: Tensor


@dataclass(frozen=True)
class Step:
    node: Node
    gradients: list[Tensor | None]  # of the outputs
    sizes: Sizes
    region: Region  # of the node
    flags: list[Tensor]  # whether the loss uses each output on this run
    reached: Tensor  # whether it uses any

    def __getitem__(self, attribute: str) -> Any:
        return self.node.attributes[attribute]

    @property
    def y(self) -> Tensor:
        return Tensor(self.node.outputs[0])

    @property
    def in_loop(self) -> bool:
        return self.sizes.loop_around[self.region] is not None

    def size(self, x: Tensor, axis: int) -> Tensor:
        """Unlike `x.size_of(axis)`, this seldom makes a loop save anything."""
        return self.sizes.measure(x, axis, self.region)

    def shape(self, x: Tensor) -> list[Tensor]:
        return self.sizes.shape(x, self.region)

    def zeros(self, x: Tensor) -> Tensor:
        return op.full(self.shape(x), 0, x.dtype)

    def all_gradients(self) -> list[Tensor]:
        """With zeros for the outputs that have none."""
        return [self.zeros(Tensor(y)) if g is None else g for g, y in zip(self.gradients, self.node.outputs)]

    def expand(self, g: Tensor, x: Tensor) -> Tensor:
        return g if g.dims == x.dims else op.Expand(g, self.shape(x))

    def sum_to(self, g: Tensor, x: Tensor, kept: int = 0) -> Tensor:
        """Undo the broadcasting of `x` to the shape of `g`. Its last `kept` axes were not broadcast."""
        g = op.ReduceSum(g, range(g.ndim - x.ndim), keepdims=0)
        unequal = [axis for axis in range(x.ndim - kept) if x.dims[axis] != g.dims[axis]]
        g = op.ReduceSum(g, [axis for axis in unequal if x.dims[axis] == 1])
        doubtful = [axis for axis in unequal if isinstance(x.dims[axis], Dim)]
        if not doubtful:
            return g
        if self.in_loop and len(doubtful) == 1 and self.sizes.is_fixed([*g.dims, *x.dims], self.region):
            return self._sum_where_one(g, x, doubtful)  # two nodes on each trip, which is less than an If
        given, wanted = (op.shape_tensor([self.size(z, axis) for axis in doubtful]) for z in (g, x))
        same = op.Equal(given, wanted)
        same = op.Squeeze(same, [0]) if len(doubtful) == 1 else op.ReduceMin(same, keepdims=0)
        return op.tensor(op.cond(same, lambda: g, lambda: self._sum_where_one(g, x, doubtful)))

    def _sum_where_one(self, g: Tensor, x: Tensor, axes: Sequence[int]) -> Tensor:
        """Split each of `axes` in two, as `(n, 1)` if the size of `x` turns out to be 1 and else as `(1, n)`."""
        shape: list[Tensor] = []
        for axis, size in enumerate(self.shape(x)):
            shape += [op.Max(self.size(g, axis) - size + 1, 0), size] if axis in axes else [size]
        return op.ReduceSum(op.Reshape(g, shape), [axis + count for count, axis in enumerate(axes)], keepdims=0)

    def sum_to_bias(self, g: Tensor, x: Tensor) -> Tensor | Term:
        """Like `sum_to`, but a loop may leave the sum for later."""
        depth = g.ndim - x.ndim
        return (
            Summed((g,), depth) if self.in_loop and depth and x.ndim and g.dims[depth:] == x.dims else self.sum_to(g, x)
        )


def constant_ints(x: Tensor) -> list[int]:
    assert x.const is not None
    return [int(item) for item in x.const.ravel()]


def masked(keep: Tensor, g: Tensor) -> Tensor:
    return op.Where(keep, g, 0.0)
