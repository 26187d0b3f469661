"""What holds in a region, because of the branches taken and the checks passed on the way there."""

from __future__ import annotations

from typing import Generic, TypeVar

from py2onnx import ops as op
from py2onnx.ir import Dim, Region, Size, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops.sizes import given_positive, number

Key = TypeVar("Key")
Item = TypeVar("Item")
_DEPTH = 6  # of And, Or and Not, that is looked through
_FAR = 2**30  # a bound as loose as an overflow check's proves nothing, and would crowd out those that do


class Scoped(Generic[Key, Item]):
    """A table whose entries hold in the region that made them, and in the regions inside it."""

    def __init__(self) -> None:
        self._entries: dict[Key, list[tuple[Region, Item]]] = {}

    def get(self, key: Key) -> Item | None:
        entries = self._entries.get(key)
        while entries:
            home, item = entries[-1]
            region: Region | None = op.current().region
            while region is not None and region is not home:
                region = region.parent
            if region is home:
                return item
            entries.pop()
        return None

    def set(self, key: Key, item: Item) -> None:
        self._entries.setdefault(key, []).append((op.current().region, item))


class Conditions:
    def __init__(self) -> None:
        self._truths: Scoped[Value, bool] = Scoped()

    def resolve(self, value: Value) -> Value:
        """A constant, if `value` is a condition that has been decided."""
        truth = self._truths.get(value)
        return value if truth is None else op.tensor(truth).value

    def learn(self, condition: Value, truth: bool, depth: int = _DEPTH) -> None:
        if condition.const is not None or not depth:
            return
        self._truths.set(condition, truth)
        if node := made_by(condition, "Not"):
            self.learn(operands(node)[0], not truth, depth - 1)
        elif node := made_by(condition, "And" if truth else "Or"):
            for operand in operands(node):
                self.learn(operand, truth, depth - 1)
        elif (gap := margin(condition, truth)) is not None:
            if isinstance(gap, Dim) and gap.terms.get(frozenset(), 0) >= _FAR:
                return
            op.current().assume(gap - 1)
            op.current().assume(given_positive(gap) - 1)
        elif (node := made_by(condition, "Equal")) and (gap := _difference(*operands(node))) is not None:
            for side in (gap, -gap):
                if truth or op.current().is_nonnegative(side):
                    op.current().assume(side if truth else side - 1)


def margin(condition: Value, truth: bool = True) -> Size | None:
    """A size that is positive exactly if `condition`, an inequality of integers, is `truth`."""
    node = made_by(condition, "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    gap = None if node is None else _difference(*operands(node))
    if node is None or gap is None:
        return None
    gap = (gap if node.op.startswith("Greater") else -gap) + int(node.op.endswith("Equal"))
    return gap if truth else 1 - gap


def _difference(a: Value, b: Value) -> Size | None:
    left, right = number(a), number(b)
    return None if left is None or right is None else left - right
