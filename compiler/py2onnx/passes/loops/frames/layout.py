"""Arrays of about one shape, laid out in a flat frame that has room for each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Dim, Node, Size, TensorType, Value, dims
from py2onnx.ir.queries import operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute_shape, is_visible
from py2onnx.passes.loops.premises import are_nonnegative

Shape = tuple[Any, ...]
Corner = tuple[Size, ...]
_TYPICAL_SIZE = 1000


@dataclass(frozen=True, eq=False)
class Field:
    """An array whose first element is at `corner` of a frame. The rest of `flat` means nothing."""

    flat: Tensor
    corner: Corner


def typical(size: Size) -> int:
    """What `size` comes to for large inputs. It tells a grid from its margin, so only speed depends on it."""
    value = dims.substitute(size, lambda symbol: _TYPICAL_SIZE)
    return value if isinstance(value, int) else _TYPICAL_SIZE


def elements(value: Value) -> int:
    return math.prod(typical(size) for size in value.type.shape if size is not None)


def moved(corner: Corner, by: Sequence[Size]) -> Corner:
    return tuple(at + step for at, step in zip(corner, by, strict=True))


class Frame:
    """`premises` collects the sizes that must not be negative for the layout to hold."""

    def __init__(self, grids: Sequence[Shape]) -> None:
        self.premises: list[Size] = []
        self.shape: Shape = grids[0]
        for shape in grids[1:]:
            if not self._is_filled_by(shape):
                self.shape = tuple(map(dims.maximum, self.shape, shape))
        self.origin: Corner = (0,) * len(self.shape)
        self.size: Size = math.prod(self.shape)
        self.premises += [size - 1 for size in self.shape]

    def suits(self, value: Value) -> bool:
        """Whether `value` is a grid that fills most of the frame."""
        shape: Shape = value.type.shape
        if not isinstance(value.type, TensorType) or len(shape) != len(self.shape) or not is_visible(shape):
            return False
        return self.has_room(self.origin, shape) and 2 * elements(value) > typical(self.size)

    def has_room(self, corner: Corner, shape: Shape) -> bool:
        return all(typical(gap) >= 0 for gap in self._margins(corner, shape))

    def place(self, corner: Corner, shape: Shape) -> None:
        """Take for granted that an array fits there, and that the work on the rest of the frame is small beside it."""
        self.premises += [*self._margins(corner, shape), 2 * math.prod(shape) - self.size]

    def equate(self, first: Shape, second: Shape) -> None:
        for a, b in zip(first, second, strict=True):
            gap = self.usual(a - b)
            self.premises += [gap, -gap]

    def usual(self, size: Size) -> Size:
        """`size` as it is for large arrays, without the clamping of slices: `max(0, n - 2)` is `n - 2`."""
        if not isinstance(size, Dim):
            return size
        terms = size.terms.items()
        return sum(
            factor * math.prod(self._unclamped(atom) for atom, n in term for _ in range(n)) for term, factor in terms
        )

    def _unclamped(self, atom: dims.Atom) -> Size:
        if not isinstance(atom, dims.Derived) or atom.function == "floordiv":
            return dims.of(atom)
        least, *others = sorted(map(self.usual, atom.operands), key=lambda size: (typical(size), str(size)))
        if atom.function == "broadcast":
            self.stretch((least, *others[:-1]), (others[-1],) * len(others))
            return others[-1]
        if typical(least) == typical(others[0]):
            return dims.of(atom)
        self.premises.append(others[0] - least)
        return least if atom.function == "min" else others[0]

    def holds(self) -> Tensor:
        return are_nonnegative([self.usual(size) for size in self.premises])  # the list grows on the way

    def stretch(self, own: Shape, shape: Shape) -> None:
        """Take for granted that `own` broadcasts to `shape`, and has 1s only where its type says so."""
        for size, wanted in zip(reversed(own), reversed(shape)):
            self.equate((size,), (1 if typical(size) == 1 else wanted,))

    def step_into(self, node: Node) -> Corner | None:
        """Where the result of a `Slice` starts in its operand. The nodes that fit a value to a slice move nothing."""
        x, *bounds = operands(node)
        if not (self.suits(x) and self.suits(node.outputs[0])):
            return None
        if node.op in ("Expand", "Reshape"):
            self.equate(x.type.shape, node.outputs[0].type.shape)
            return self.origin
        if node.op != "Slice" or len(bounds) > 3 or not bounds[0].sizes or not is_visible(bounds[0].sizes):
            return None
        step = list(self.origin)
        for axis, start in zip(map(typical, bounds[2].sizes or ()), bounds[0].sizes):
            step[axis] = start + Tensor(x).dims[axis] if typical(start) < 0 else start
            self.premises += [step[axis], -1 - start] if typical(start) < 0 else [start]
        return tuple(step)

    def offset(self, corner: Corner) -> Size:
        total: Size = 0
        for size, at in zip(self.shape, corner):
            total = total * size + at
        return self.usual(total)

    def lay(self, x: Tensor, shape: Shape) -> Field:
        self.place(self.origin, shape)
        if not self._is_filled_by(shape):
            x = op.Pad(x, compute_shape(self._margins(self.origin, shape)))
        return Field(op.Reshape(x, compute_shape([self.size])), self.origin)

    def cut(self, field: Field, shape: Shape) -> Tensor:
        """The array itself."""
        x = field.flat
        if self.offset(field.corner) != 0 or not self._is_filled_by(shape):
            bounds = compute_shape(field.corner), compute_shape(moved(field.corner, shape))
            x = op.Slice(op.Reshape(x, compute_shape(self.shape)), *bounds)
        return op.Reshape(x, compute_shape(shape))

    def shifted(self, field: Field, corner: Corner) -> Tensor:
        """The frame with the array at another corner."""
        distance = self.offset(corner) - self.offset(field.corner)
        return op.Pad(field.flat, compute_shape([distance, -distance]))

    def _margins(self, corner: Corner, shape: Shape) -> list[Size]:
        return [*corner, *(room - end for room, end in zip(self.shape, moved(corner, shape)))]

    def _is_filled_by(self, shape: Shape) -> bool:
        """Arrays that have one shape in the example are taken to have one, which saves padding and cutting them."""
        if any(typical(a) != typical(b) or dims.example(a) != dims.example(b) for a, b in zip(shape, self.shape)):
            return False
        self.equate(shape, self.shape)
        return True
