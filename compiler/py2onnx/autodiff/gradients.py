"""The gradients of one region's values, as they are summed up.

The gradient of a sequence is a sequence of the same length, whose items need only *broadcast* to the real ones. So its
zeros can be made from the length alone, and no sequence of the forward pass has to be saved.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeAlias

from py2onnx import ops as op
from py2onnx.autodiff.reach import either
from py2onnx.autodiff.sizes import Sizes
from py2onnx.autodiff.terms import Term, merged
from py2onnx.ir import Node, Region, SequenceType, TensorType, Type, Value
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare


@dataclass(frozen=True, eq=False)
class Item:
    """A contribution to one item of a sequence."""

    position: Tensor
    gradient: Tensor


Contribution: TypeAlias = Tensor | Value | Term | Item


class Gradients:
    def __init__(self, region: Region, active: set[Value], sizes: Sizes) -> None:
        self.region, self._active, self._sizes = region, active, sizes
        self._dense: dict[Value, Value] = {}
        self._waiting: dict[Value, list[Term | Item]] = {}  # its keys are all the values that have a gradient
        self._reached: dict[Value, Tensor] = {}

    def __contains__(self, value: Value) -> bool:
        return value in self._waiting

    def targets(self) -> list[Value]:
        return list(self._waiting)

    def reached(self, value: Value) -> Tensor:
        """Whether the loss uses `value` on this run. Where it does not, the gradient is zeros."""
        return self._reached.get(value, op.tensor(False))

    def mark(self, value: Value, reached: Tensor) -> None:
        is_input = value.region is None or (value.node is None and value.region.parent is None)
        if value in self._active and not is_input:  # no rule lies behind an input, so its flag is of no use
            self._reached[value] = either(self.reached(value), reached)

    def marked_outside(self) -> list[Value]:
        return [value for value in self._reached if value.region is not self.region]

    def add(self, value: Value, contribution: Contribution) -> None:
        if value not in self._active:
            return
        waiting = self._waiting.setdefault(value, [])
        if isinstance(contribution, (Term, Item)):
            waiting.append(contribution)
            return
        new, old = _typed_like(bare(contribution), value), self._dense.get(value)
        if old is None:
            self._dense[value] = new
        elif isinstance(value.type, SequenceType):
            self._dense[value] = _map_items(old, lambda item, at: item + op.SequenceAt(new, at))
        else:
            self._dense[value] = _typed_like(op.Add(old, new).value, value)

    def take_terms(self, value: Value, wanted: Callable[[Term], bool]) -> list[Term]:
        """Remove the terms of `value` that are `wanted`, and return them."""
        taken = [term for term in self._waiting.get(value, ()) if isinstance(term, Term) and wanted(term)]
        if taken:
            self._waiting[value] = [term for term in self._waiting[value] if term not in taken]
            if not self._waiting[value] and value not in self._dense:
                del self._waiting[value]
        return taken

    def take(self, value: Value) -> Value:
        """Remove the gradient of `value`, and return it: zeros if there is none."""
        kinds: dict[Hashable, list[Term]] = {}
        for term in self.take_terms(value, lambda term: True):
            kinds.setdefault(term.kind, []).append(term)
        for terms in kinds.values():
            self.add(value, merged(terms).dense(self._sizes.shape(Tensor(value), self.region)))
        total = self.take_sum(value)
        for item in self._waiting.pop(value, ()):
            assert isinstance(item, Item)
            total = _with_item_added(total, item)
        return total

    def take_sum(self, value: Value) -> Value:
        """Likewise, but the terms stay."""
        return self._dense.pop(value, None) or self._zeros(value)

    def _zeros(self, value: Value) -> Value:
        if isinstance(value.type, SequenceType):
            zeros = op.full([op.SequenceLength(value), *[1] * value.type.rank], 0, value.type.dtype)
            return op.SplitToSequence(zeros, keepdims=0)
        # Where the program does not read `value`, a size such as `n - 1` may be negative.
        shape = [op.Max(size, 0) for size in self._sizes.shape(Tensor(value), self.region)]
        return _typed_like(op.full(shape, 0, value.type.dtype).value, value)


def gradient_type(type_: Type) -> TensorType | SequenceType:
    return type_ if isinstance(type_, TensorType) else SequenceType(type_.dtype, (None,) * type_.rank)


def _typed_like(gradient: Value, value: Value) -> Value:
    """A tensor's gradient has its shape, which the builders often cannot tell."""
    if not isinstance(value.type, TensorType) or gradient.type == value.type:
        return gradient
    assert (gradient.type.dtype, gradient.type.rank) == (value.type.dtype, value.type.rank), (gradient, value)
    builder, typed = op.current(), Value(value.type)
    builder.region.add(Node("Identity", [gradient], [typed], location=builder.locate()))
    return typed


def from_the_front(position: Tensor, length: Tensor) -> Tensor:
    return op.Where(position < 0, position + length, position)


def _with_item_added(sequence: Value, item: Item) -> Value:
    at = from_the_front(item.position, op.SequenceLength(sequence))
    return op.SequenceInsert(op.SequenceErase(sequence, at), op.SequenceAt(sequence, at) + item.gradient, at)


def _map_items(sequence: Value, change: Callable[[Tensor, Tensor], Tensor]) -> Value:
    def append(at: Tensor, items: Value) -> tuple[None, list[Value], list[Tensor]]:
        return None, [op.SequenceInsert(items, change(op.SequenceAt(sequence, at), at))], []

    empty = op.SequenceEmpty(sequence.type.dtype, (None,) * sequence.type.rank)
    return bare(op.loop(op.SequenceLength(sequence), None, [empty], append)[0][0])


def with_item_shapes(gradient: Value, sequence: Value) -> Value:
    """The gradient of `sequence`, with each item in its full shape."""
    return _map_items(gradient, lambda item, at: op.Expand(item, op.Shape(op.SequenceAt(sequence, at))))
