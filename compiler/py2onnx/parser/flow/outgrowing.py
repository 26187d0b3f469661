"""Whether a loop over constants needs ints beyond 64 bits, as a running factorial does. Unrolled, it would be exact."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx.ir import Node, Region, Value
from py2onnx.ops.integers import EXACT, IDEAL, fits, operation

_MOST_STEPS = 100_000  # nodes that are evaluated to find out
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **IDEAL,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Mod": lambda a, b: a % (b or 1),
    "Div": lambda a, b: b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "Cast": int,
    "Min": min,
    "Max": max,
    "Where": lambda condition, a, b: a if condition else b,
    "Not": operator.not_,
    "And": operator.and_,
    "Or": operator.or_,
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
# A wide number that only passes through these, as in a hash, is no reason to unroll: the graph computes that exactly.
_MODULAR = frozenset("Add Sub Mul Neg Pow LEFT RIGHT BitwiseAnd BitwiseOr BitwiseXor Mod".split())


class _Outgrown(Exception):
    pass


def outgrows(loop: Node) -> bool:
    """Found by running those of its integers that depend on no data."""
    if not any(EXACT in node.attributes and operation(node) not in ("Mod", "Equal") for node in loop.regions[0].walk()):
        return False
    try:
        _Rehearsal().run_loop(loop)
    except _Outgrown:
        return True
    return False


class _Rehearsal:
    def __init__(self) -> None:
        self._known: dict[Value, int | None] = {}
        self._scalar_nodes: dict[Region, list[Node]] = {}
        self._steps = 0

    def _read(self, value: Value | None) -> int | None:
        if value is None or value.const is None:
            return None if value is None else self._known.get(value)
        return int(value.const) if not value.const.ndim and value.const.dtype.kind in "bi" else None

    def _whole(self, values: list[Any]) -> list[int | None]:
        numbers = list(map(self._read, values))
        if any(number is not None and not fits(number) for number in numbers):
            raise _Outgrown
        return numbers

    def run_loop(self, node: Node) -> None:
        body, (count, going, *state) = node.regions[0], self._whole(node.inputs)
        trip, sure = 0, (node.inputs[0] is None or count is not None) and (node.inputs[1] is None or going is not None)
        while going != 0 and (sure if count is None else trip < count):
            before = state
            self._known.update(zip(body.parameters, [trip, *state]))
            going, *results = self._run(body)
            state, trip = results[: len(before)], trip + 1
            sure = sure and going is not None
            if self._steps > _MOST_STEPS:
                sure = False
                break
        self._known.update(zip(node.outputs, state if sure else [None] * len(state)))

    def _run(self, region: Region) -> list[int | None]:
        if region not in self._scalar_nodes:
            self._scalar_nodes[region] = [n for n in region.nodes if n.regions or any(map(_is_integer, n.inputs))]
        self._steps += 1 + len(self._scalar_nodes[region])
        for node in self._scalar_nodes[region]:
            if node.op == "Loop":
                self.run_loop(node)
            elif node.op == "If":
                self._branch(node)
            else:
                self._evaluate(node)
        return self._whole(region.results)

    def _branch(self, node: Node) -> None:
        taken = self._read(node.inputs[0])
        arms = [self._run(arm) for arm in (node.regions if taken is None else [node.regions[not taken]])]
        self._known.update((output, a if a == b else None) for output, a, b in zip(node.outputs, arms[0], arms[-1]))

    def _evaluate(self, node: Node) -> None:
        name, result = operation(node), None
        numbers = list(map(self._read, node.inputs)) if name in _MODULAR else self._whole(node.inputs)
        if name in _FUNCTIONS and None not in numbers and _is_integer(output := node.outputs[0]):
            result = _FUNCTIONS[name](*numbers)
            result = bool(result) if output.type.dtype == bool else result
        self._known.update((output, result) for output in node.outputs)


def _is_integer(value: Value | None) -> bool:
    return value is not None and not value.type.shape and value.type.dtype in (np.int64, np.bool_)
