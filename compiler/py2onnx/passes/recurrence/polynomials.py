"""Elementwise arithmetic as polynomials, so that `h + z * (n - h)` and `(1 - z) * h + z * n` are one thing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from py2onnx.ir import Node, Size, Value
from py2onnx.ir.queries import operands

Monomial = frozenset[tuple[Value, int]]
_MOST_TERMS = 32
_MOST_NODES = 400  # that one cell's arithmetic may have


class NoMatch(Exception):
    """The loop is not the recurrence that was looked for."""


def require(holds: object) -> None:
    if not holds:
        raise NoMatch


@dataclass(frozen=True)
class Polynomial:
    terms: Mapping[Monomial, float]

    @staticmethod
    def of(x: Value | float) -> Polynomial:
        return Polynomial({frozenset({(x, 1)}): 1.0} if isinstance(x, Value) else {frozenset(): x} if x else {})

    def __add__(self, other: Polynomial) -> Polynomial:
        total = dict(self.terms)
        for monomial, factor in other.terms.items():
            total[monomial] = total.get(monomial, 0.0) + factor
        require(len(total) <= _MOST_TERMS)
        return Polynomial({monomial: factor for monomial, factor in total.items() if factor})

    def __mul__(self, other: Polynomial | float) -> Polynomial:
        other = other if isinstance(other, Polynomial) else Polynomial.of(other)
        total = Polynomial({})
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                total += Polynomial({frozenset((Counter(dict(left)) + Counter(dict(right))).items()): a * b})
        return total

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * -1.0

    @property
    def atoms(self) -> set[Value]:
        return {atom for monomial in self.terms for atom, _ in monomial}

    @property
    def constant(self) -> float:
        return self.terms.get(frozenset(), 0.0)

    def split(self, atom: Value) -> tuple[Polynomial, Polynomial]:
        """`(a, b)` such that this is `a * atom + b`, and neither holds `atom`."""
        factor = Polynomial({m - {(atom, 1)}: f for m, f in self.terms.items() if (atom, 1) in m})
        rest = Polynomial({m: f for m, f in self.terms.items() if (atom, 1) not in m})
        require(atom not in rest.atoms)
        return factor, rest

    def as_line(self) -> tuple[float, Value, float]:
        """`(a, atom, b)` such that this is `a * atom + b`, with numbers `a` and `b`."""
        require(len(self.atoms) == 1)
        [atom] = self.atoms
        factor, rest = self.split(atom)
        return factor.constant, atom, rest.constant


ZERO, ONE = Polynomial.of(0.0), Polynomial.of(1.0)


class Expansion:
    """Expands the values of one shape, `(rows, width)` or `(width,)`, with some masks taken for 0 or 1.

    A mask is a value with one element for each row, or one in all, that is met on the way.
    """

    def __init__(self, varying: set[Value], rows: Size | None, settings: Mapping[Value, float] | None = None) -> None:
        self._varying, self._rows = varying, rows
        self._settings = settings or {}
        self._found: dict[tuple[Value, bool], Polynomial] = {}
        self.masks: dict[Value, None] = {}
        self.order: dict[Value, int] = {}  # in which the atoms were met

    def __call__(self, value: Value, per_row: bool = False) -> Polynomial:
        """`per_row` says that a vector runs down the rows, and not along them."""
        if (value, per_row) not in self._found:
            require(len(self._found) < _MOST_NODES)
            self._found[value, per_row] = ZERO
            self._found[value, per_row] = self._expand(value, per_row)
        return self._found[value, per_row]

    def _expand(self, value: Value, per_row: bool) -> Polynomial:
        const, shape = value.const, value.type.shape
        if const is not None and const.size and (const == const.flat[0]).all():
            return Polynomial.of(float(const.flat[0]))
        node = value.node
        if node is not None and (found := self._arithmetic(node, per_row)) is not None:
            return found
        if value not in self._varying and (per_row or shape in ((), (1,), (1, 1), (self._rows, 1))):
            self.masks[value] = None
            if value in self._settings:
                return Polynomial.of(self._settings[value])
        self.order.setdefault(value, len(self.order))
        return Polynomial.of(value)

    def _arithmetic(self, node: Node, per_row: bool) -> Polynomial | None:
        inputs, type_ = operands(node), node.outputs[0].type

        def part(position: int) -> Polynomial:
            return self(inputs[position], per_row)

        match node.op:
            case "Add" | "Sub" if type_.dtype.kind == "f":
                return part(0) + part(1) if node.op == "Add" else part(0) - part(1)
            case "Mul" if type_.dtype.kind == "f":
                return part(0) * part(1)
            case "Div" if type_.dtype.kind == "f" and inputs[1].const is not None and inputs[1].const.size == 1:
                return part(0) * (1 / divisor) if (divisor := inputs[1].const.item()) else None
            case "Neg" if type_.dtype.kind == "f":
                return part(0) * -1.0
            case "Not":
                return ONE - part(0)
            case "Where":
                return part(0) * part(1) + (ONE - part(0)) * part(2)
            case "ConstantOfShape":
                return Polynomial.of(float(node.attributes["value"][0]))
            case "Expand":
                return part(0)
            case "Cast" if inputs[0].type.dtype.kind == "b":
                return part(0)
            case "Unsqueeze" | "Reshape" if inputs[0] not in self._varying and not per_row:
                if inputs[0].type.shape == (self._rows,) and type_.shape == (self._rows, 1):
                    return self(inputs[0], per_row=True)
        return None
