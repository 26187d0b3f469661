"""`(a * b + c) % m`, exactly, where the sum of products may be beyond 64 bits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.queries import operands
from py2onnx.ops import INT64_MAX, Tensor
from py2onnx.ops.integers import EXACT, operation
from py2onnx.passes.integers.ranges import Ranges

_RING = frozenset({"Add", "Sub", "Mul", "Neg", "Pow", "LEFT"})
_LIMB = 2**32
_SHORT = 2**46  # a float still finds a quotient of this size to within a small fraction


def remainder(node: Node, ranges: Ranges) -> Tensor | None:
    """What replaces an exact `Mod`, if its dividend may overflow."""
    dividend, modulus = operands(node)
    ring, found = _Residues(Tensor(modulus), ranges[modulus].magnitude), dict[Value, _Residue]()

    def residue(value: Value) -> _Residue:
        return found.get(value) or _Residue(Tensor(value), ranges[value].magnitude)

    for part in _expression(dividend):
        if part in ranges.overflowing or any(x in found for x in operands(part)):
            found[part.outputs[0]] = ring.apply(part, list(map(residue, operands(part))))
    return op.Mod(found[dividend].number, modulus) if dividend in found else None


def _expression(root: Value) -> list[Node]:
    """The exact sums and products that make up `root`, each after its operands."""
    order: dict[Node, None] = {}
    pending = [(root.node, False)]
    while pending:
        node, expanded = pending.pop()
        if node is None or node in order or EXACT not in node.attributes or operation(node) not in _RING:
            continue
        if expanded:
            order[node] = None
        else:
            parts = operands(node)[: 1 if operation(node) in ("Pow", "LEFT") else None]
            pending += [(node, True), *((x.node, False) for x in parts)]
    return list(order)


@dataclass(frozen=True)
class _Residue:
    """A number that fits, and differs from the true one by a multiple of the modulus."""

    number: Tensor
    magnitude: int
    is_reduced: bool = False  # no larger than the modulus


def _constant(number: int) -> _Residue:
    return _Residue(op.tensor(number, np.int64), abs(number))


class _Residues:
    def __init__(self, modulus: Tensor, magnitude: int) -> None:
        self._modulus, self._largest = modulus, max(magnitude - 1, 0)

    def apply(self, node: Node, parts: list[_Residue]) -> _Residue:
        match operation(node):
            case "Add":
                return self._add(*parts)
            case "Sub":
                return self._add(parts[0], self._negate(parts[1]))
            case "Neg":
                return self._negate(parts[0])
            case "Mul":
                return self._multiply(*parts)
            case "Pow":
                return self._power(parts[0], Tensor(operands(node)[1]))
        return self._multiply(parts[0], self._power(_constant(2), Tensor(operands(node)[1])))

    def _reduce(self, x: _Residue) -> _Residue:
        if x.is_reduced or (self._modulus.const is not None and x.magnitude <= self._largest):
            return x
        return _Residue(op.Mod(x.number, self._modulus), self._largest, is_reduced=True)

    def _negate(self, x: _Residue) -> _Residue:
        x = x if x.magnitude <= INT64_MAX else self._reduce(x)
        return _Residue(-x.number, x.magnitude, x.is_reduced)

    def _add(self, a: _Residue, b: _Residue) -> _Residue:
        if a.magnitude + b.magnitude > INT64_MAX:
            a, b = self._reduce(a), self._reduce(b)
        if a.magnitude + b.magnitude > INT64_MAX:
            return self._sum_of_products((a.number, 1), (b.number, 1))
        return _Residue(a.number + b.number, a.magnitude + b.magnitude)

    def _multiply(self, a: _Residue, b: _Residue) -> _Residue:
        a, b = sorted((a, b), key=lambda x: -x.magnitude)
        if a.magnitude * b.magnitude > INT64_MAX:
            a = self._reduce(a)
        if a.magnitude * b.magnitude > INT64_MAX and b.magnitude > self._largest:
            b = self._reduce(b)
        if a.magnitude * b.magnitude <= INT64_MAX:
            return _Residue(a.number * b.number, a.magnitude * b.magnitude)
        if b.magnitude <= _SHORT:
            return self._sum_of_products((a.number, b.number))
        upper = self._sum_of_products((a.number, b.number >> 32))
        return self._sum_of_products((upper.number, _LIMB), (a.number, b.number & (_LIMB - 1)))

    def _sum_of_products(self, *pairs: tuple[Tensor, Tensor | int]) -> _Residue:
        """Each pair is a reduced number and a short one. Floats find the quotient, and what it leaves fits.

        So the integers may wrap round on the way.
        """
        estimate = reduce(op.Add, [op.Cast(a, np.float64) * op.Cast(b, np.float64) for a, b in pairs])
        quotient = op.Round(estimate / self._modulus.astype(np.float64)).astype(np.int64)
        wrapped = reduce(op.Add, [a * b for a, b in pairs])
        return _Residue(wrapped - quotient * self._modulus, self._largest, is_reduced=True)

    def _power(self, base: _Residue, exponent: Tensor) -> _Residue:
        if exponent.const is not None:
            result = _constant(1)
            for bit in f"{int(exponent):b}":
                result = self._multiply(result, result)
                result = self._multiply(result, base) if bit == "1" else result
            return result

        def reduced(number: Tensor) -> _Residue:
            return _Residue(number, self._largest, is_reduced=True)

        def times(a: Tensor, b: Tensor) -> Tensor:
            return self._reduce(self._multiply(reduced(a), reduced(b))).number

        def step(_: Tensor, result: Tensor, square: Tensor, bits: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
            rest = op.Div(bits, 2)
            return rest > 0, [op.Where(bits & 1, times(result, square), result), times(square, square), rest], []

        starts = [self._reduce(_constant(1)).number, self._reduce(base).number, exponent]
        return reduced(op.loop(None, exponent > 0, starts, step)[0][0])
