"""Contributions to a gradient that are kept as their parts, since many of them cost little more to apply than one.

Each is a sum over `depth` axes that all of its parts share. A loop stacks the parts of its trips, which gives a term of
the same kind with one more such axis, and the gradient of a value from outside the loop is built once, afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from py2onnx import ops as op
from py2onnx.ops import Tensor


@dataclass(frozen=True, eq=False)
class Term:
    parts: tuple[Tensor, ...]
    depth: int
    padded: bool = False  # whether some of it may be zeros that stand in for a branch that was not taken

    # Whether it is so much smaller than its target that it is worth a sequence, where its shape varies.
    sparse: ClassVar[bool] = False

    @property
    def starts(self) -> tuple[int, ...]:
        """Where the shared axes begin in each part."""
        return (0,) * len(self.parts)

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for the terms of one target that can be merged."""
        return type(self), self.starts, tuple(part.ndim - self.depth for part in self.parts)

    def dense(self, shape: Sequence[Tensor]) -> Tensor:
        """The contribution to a target of `shape`."""
        raise NotImplementedError

    def nothing(self, shape: Sequence[Tensor]) -> list[Tensor]:
        """The parts of a flat, sparse term like this one that adds nothing to a target of `shape`."""
        raise NotImplementedError

    def stacked(self, stacks: Sequence[Tensor]) -> Self:
        """The sum of this term over a loop, given each part with the trips as its first axis."""
        orders = [[*range(1, at + 1), 0, *range(at + 1, x.ndim)] for x, at in zip(stacks, self.starts)]
        return replace(self, parts=tuple(map(op.Transpose, stacks, orders)), depth=self.depth + 1)

    def flat(self) -> Self:
        """The same, with one shared axis."""

        def flatten(part: Tensor, at: int) -> Tensor:
            if self.depth < 2:
                return part if self.depth else op.Unsqueeze(part, [at])
            shape, end = part.shape, at + self.depth
            return op.Reshape(part, [*shape[:at], math.prod(shape[at:end]), *shape[end:]])

        return replace(self, parts=tuple(map(flatten, self.parts, self.starts)), depth=1)


def merged(terms: Sequence[Term]) -> Term:
    """One term for the sum of several of one kind."""
    if len(terms) == 1:
        return terms[0]
    columns = zip(*(term.flat().parts for term in terms))
    parts = tuple(map(op.Concat, columns, terms[0].starts))
    return replace(terms[0], parts=parts, depth=1, padded=any(term.padded for term in terms))


class Summed(Term):
    """The gradient of a bias: its one part, summed over the leading axes."""

    def dense(self, shape: Sequence[Tensor]) -> Tensor:
        return op.ReduceSum(self.parts[0], range(self.depth), keepdims=0)


class Outer(Term):
    """The gradient of a weight matrix: the sum of the outer products of the rows of its two parts."""

    def dense(self, shape: Sequence[Tensor]) -> Tensor:
        left, right = self.flat().parts
        return op.Gemm(left, right, transA=1)


@dataclass(frozen=True, eq=False)
class Rows(Term):
    """The gradient of `Gather`: indices along `axis`, and what is added at them."""

    axis: int = 0
    sparse = True

    @property
    def starts(self) -> tuple[int, ...]:
        return 0, self.axis

    def dense(self, shape: Sequence[Tensor]) -> Tensor:
        indices, updates = self.flat().parts
        return _added_at(shape, indices, updates, self.axis, self.padded)

    def nothing(self, shape: Sequence[Tensor]) -> list[Tensor]:
        shapes: list[list[Any]] = [[0], [*shape[: self.axis], 0, *shape[self.axis + 1 :]]]
        return [op.full(sizes, 0, part.dtype) for sizes, part in zip(shapes, self.parts)]


class Points(Term):
    """The gradient of `GatherND`: tuples of indices along the leading axes, and what is added at them."""

    sparse = True

    def dense(self, shape: Sequence[Tensor]) -> Tensor:
        indices, updates = self.flat().parts
        count = int(indices.size_of(1))
        rows = [op.tensor(math.prod(shape[:count])), *shape[count:]]
        return op.Reshape(_added_at(rows, _flat_positions(indices, shape), updates, 0, self.padded), shape)

    def nothing(self, shape: Sequence[Tensor]) -> list[Tensor]:
        count = int(self.parts[0].size_of(-1))
        shapes: list[list[Any]] = [[0, count], [0, *shape[count:]]]
        return [op.full(sizes, 0, part.dtype) for sizes, part in zip(shapes, self.parts)]


def _flat_positions(indices: Tensor, shape: Sequence[Tensor]) -> Tensor:
    """Each tuple along the last axis of `indices` as one index into the leading axes of `shape`, flattened."""
    positions = op.full(indices.shape[:-1], 0, indices.dtype)
    for axis in range(int(indices.size_of(-1))):
        index = op.Gather(indices, axis, -1)
        positions = positions * shape[axis] + op.Where(index < 0, index + shape[axis], index)
    return positions


def _added_at(shape: Sequence[Tensor], indices: Tensor, updates: Tensor, axis: int, padded: bool) -> Tensor:
    if padded:  # the stand-in's index is 0, which an empty axis does not have
        roomy = [*shape[:axis], op.Max(shape[axis], 1), *shape[axis + 1 :]]
        return op.Slice(_added_at(roomy, indices, updates, axis, False), [0], [shape[axis]], [axis])
    places = op.Expand(op.Unsqueeze(indices, [k for k in range(updates.ndim) if k != axis]), op.Shape(updates))
    return op.ScatterElements(op.full(shape, 0, updates.dtype), places, updates, axis, "add")
