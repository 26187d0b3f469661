"""What the values of a graph depend on, and which of them are computed alike."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.liveness import live_values

_Key = TypeVar("_Key")
_IDEMPOTENT = {"Mul": 0, "Clip": 0, "Max": 0, "Min": 0, "Where": 2}  # in which operand


def needed(
    body: Region, results: Sequence[Value], carried: Mapping[_Key, tuple[Sequence[Value], Sequence[Value]]]
) -> list[_Key]:
    """The keys of the `carried` (inputs, outputs) that `results` or a check depend on, in this call or a later one."""
    found: list[_Key] = []
    while True:
        roots = [*results, *(value for key in found for value in carried[key][1])]
        live = live_values(body, roots, _can_fail)
        keys = [key for key, (inputs, _) in carried.items() if not live.isdisjoint(inputs)]
        if keys == found:
            return found
        found = keys


def _can_fail(node: Node) -> bool:
    # A Python `int` does not overflow, so the graph's own guard on a counter is no reason to carry it.
    # An `Unchain` has a failure only so that the passes keep it.
    return node.failure is not None and node.failure.kind is not OverflowError and node.op != "Unchain"


def varying(body: Region) -> set[Value]:
    """The values of `body` that may differ from run to run."""
    found = set(body.parameters)
    for node in body.nodes:
        inner = [node, *(each for region in node.regions for each in region.walk())]
        read = [v for each in inner for v in (*each.inputs, *(r for region in each.regions for r in region.results))]
        if not found.isdisjoint(read) or op.is_random(node):
            found.update(node.outputs)
    return found


class Numbering:
    """Gives one number to the values that are computed from the same inputs in the same way."""

    def __init__(self, body: Region) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._values: dict[Value, int] = {}
        self.nodes = {node: self._node(node, 0) for node in body.nodes}

    def of(self, values: Iterable[Value | None]) -> tuple[int, ...]:
        return tuple(-1 if value is None else self._value(value) for value in values)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _value(self, value: Value) -> int:
        if value not in self._values:
            self._values[value] = self._number(value if value.const is None else _key(value.const))
        return self._values[value]

    def _node(self, node: Node, depth: int) -> int:
        if (first := self._repeated(node)) is not None:
            return self._values.setdefault(node.outputs[0], self._value(first))
        attributes = tuple((name, _key(value)) for name, value in sorted(node.attributes.items()))
        regions = tuple(self._region(region, depth + 1) for region in node.regions)
        kinds = tuple((output.type.dtype, output.type.rank) for output in node.outputs)
        number = self._number((node.op, self.of(node.inputs), attributes, regions, kinds, node.failure))
        for index, output in enumerate(node.outputs):
            self._values[output] = self._number((number, index)) if output.const is None else self._value(output)
        return number

    def _repeated(self, node: Node) -> Value | None:
        """`f(x)`, if `node` is `f(f(x))` and so changes nothing more: masking or clipping weights on every call."""
        at = _IDEMPOTENT.get(node.op)
        first = None if at is None else node.inputs[at]
        if at is None or first is None or first.node is None or first.node.op != node.op:
            return None
        others, earlier = ([x for index, x in enumerate(each.inputs) if index != at] for each in (node, first.node))
        is_mask = all(x is not None and x.const is not None and np.isin(x.const, (0, 1)).all() for x in others)
        return first if self.of(others) == self.of(earlier) and (node.op != "Mul" or is_mask) else None

    def _region(self, region: Region, depth: int) -> Hashable:
        for index, parameter in enumerate(region.parameters):
            self._values[parameter] = self._number(("parameter", depth, index))
        numbers = {node: self._node(node, depth) for node in region.nodes}
        return self.of(region.results), frozenset(number for node, number in numbers.items() if may_fail(node))


def may_fail(node: Node) -> bool:
    return any(each.failure for each in (node, *(inner for region in node.regions for inner in region.walk())))


def _key(data: object) -> Hashable:
    if isinstance(data, np.ndarray):
        return data.dtype.str, data.shape, hashlib.sha256(data.tobytes()).digest()
    return repr(data)
