"""Symbolic integers: polynomials over symbols that remember their value in the example.

A `Size` is a plain `int` whenever it is known. Two sizes that compare equal are equal on every input; two that compare
unequal may still be equal at run time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(eq=False, repr=False)
class Symbol:
    """One unknown integer: a dimension, a length, or a scalar input."""

    name: str = ""
    example: int | None = None
    nonnegative: bool = True
    is_input_dimension: bool = False
    # The value that first had this symbol, and the axis (None: the value is the integer itself). Passes replace values
    # without updating it, so only the parser may rely on it.
    origin: tuple[Any, int | None] | None = None

    def __repr__(self) -> str:
        return self.name or "?"


@dataclass(frozen=True, repr=False)
class Derived:
    """A function of sizes that is no polynomial: `floordiv`, `min`, `max` or `broadcast`."""

    function: str
    operands: tuple[Size, ...] | frozenset[Size]

    @property
    def nonnegative(self) -> bool:
        test = any if self.function == "max" else all
        return self.function == "broadcast" or test(map(is_nonnegative, self.operands))

    def __repr__(self) -> str:
        operands = list(map(str, self.operands))
        return f"{self.function}({', '.join(operands if isinstance(self.operands, tuple) else sorted(operands))})"


Atom: TypeAlias = Symbol | Derived
Monomial: TypeAlias = frozenset[tuple[Atom, int]]
_ONE: Monomial = frozenset()


class Dim:
    """A polynomial that is not a constant."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Dim) and self._hash == other._hash and self.terms == other.terms)

    def __add__(self, other: Size) -> Size:
        return self._plus(other, 1)

    def _plus(self, other: Size, sign: int) -> Size:
        if other == 0:
            return self
        terms = dict(self.terms)
        for monomial, factor in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return _normal(terms)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, Dim):
            return self if other == 1 else _normal({m: factor * int(other) for m, factor in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                powers = dict(left)
                for atom, power in right:
                    powers[atom] = powers.get(atom, 0) + power
                monomial = frozenset(powers.items())
                terms[monomial] = terms.get(monomial, 0) + a * b
        return _normal(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return Dim({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: Size) -> Size:
        return self._plus(other, -1)

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __repr__(self) -> str:
        def term(monomial: Monomial, factor: int) -> str:
            atoms = sorted(repr(atom) for atom, power in monomial for _ in range(power))
            return "*".join(atoms if factor == 1 and atoms else [str(factor), *atoms])

        return "+".join(sorted((term(*item) for item in self.terms.items()), reverse=True)).replace("+-", "-")


Size: TypeAlias = int | Dim


def _terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Dim) else {_ONE: int(size)}


def _normal(terms: Mapping[Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return Dim(kept) if any(kept) else kept.get(_ONE, 0)


def of(atom: Atom) -> Dim:
    return Dim({frozenset({(atom, 1)}): 1})


def fresh(name: str = "", example: int | None = None, nonnegative: bool = True) -> Dim:
    """A size that is not known to equal any other."""
    return of(Symbol(name, example, nonnegative))


def as_atom(size: Size | None) -> Atom | None:
    """The atom that `size` consists of, if it is nothing more."""
    if isinstance(size, Dim) and len(size.terms) == 1:
        [(monomial, factor)] = size.terms.items()
        if factor == 1 and len(monomial) == 1:
            [(atom, power)] = monomial
            return atom if power == 1 else None
    return None


def symbols(size: Size | None) -> Iterator[Symbol]:
    """The symbols that `size` depends on, in no fixed order."""
    if isinstance(size, Dim):
        for monomial in size.terms:
            for atom, _ in monomial:
                if isinstance(atom, Symbol):
                    yield atom
                else:
                    for operand in atom.operands:
                        yield from symbols(operand)


def complexity(size: Size) -> int:
    """How many atoms spell `size`; builders give up on a size that has grown too long to be of use."""
    if not isinstance(size, Dim):
        return 0
    atoms = [(atom, power) for monomial in size.terms for atom, power in monomial]
    return sum(power + (sum(map(complexity, a.operands)) if isinstance(a, Derived) else 0) for a, power in atoms)


def is_nonnegative(size: Size) -> bool:
    """Whether `size >= 0` is certain."""
    if not isinstance(size, Dim):
        return size >= 0
    return all(factor > 0 and all(atom.nonnegative for atom, _ in monomial) for monomial, factor in size.terms.items())


def floordiv(size: Size, divisor: Size) -> Size:
    """Python's `//`, for a divisor that is not zero."""
    if isinstance(divisor, Dim):
        exact = _exact_quotient(size, divisor)
        return of(Derived("floordiv", (size, divisor))) if exact is None else exact
    if not isinstance(size, Dim):
        return size // divisor
    if divisor < 0:
        return floordiv(-size, -divisor)
    whole = _normal({m: factor // divisor for m, factor in size.terms.items() if not m or factor % divisor == 0})
    rest = size - whole * divisor
    if not isinstance(rest, Dim):
        return whole
    offset = rest.terms.get(_ONE, 0)
    inner = as_atom(rest - offset)
    if isinstance(inner, Derived) and inner.function == "floordiv":
        numerator, first = inner.operands
        if isinstance(first, int):  # (a // b + c) // d is (a + b * c) // (b * d): strided layers stay short
            return whole + floordiv(numerator + offset * first, first * divisor)
    return whole + of(Derived("floordiv", (rest, divisor)))


def _exact_quotient(size: Size, divisor: Dim) -> Size | None:
    if size == divisor:
        return 1
    if size == 0:
        return 0
    if len(divisor.terms) > 1:
        return None
    [(below, scale)] = divisor.terms.items()
    terms = {}
    for monomial, factor in _terms(size).items():
        powers = Counter(dict(monomial))
        if factor % scale or not powers >= Counter(dict(below)):
            return None
        terms[frozenset((powers - Counter(dict(below))).items())] = factor // scale
    return _normal(terms)


def maximum(a: Size, b: Size) -> Size:
    return a if is_nonnegative(a - b) else b if is_nonnegative(b - a) else of(Derived("max", frozenset((a, b))))


def minimum(a: Size, b: Size) -> Size:
    return b if is_nonnegative(a - b) else a if is_nonnegative(b - a) else of(Derived("min", frozenset((a, b))))


def broadcast(*sizes: Size) -> Size:
    """The size that `sizes` broadcast to, given that they do."""
    parts: set[Size] = set()
    for size in sizes:
        atom = as_atom(size)
        parts.update(atom.operands if isinstance(atom, Derived) and atom.function == "broadcast" else [size])
    parts.discard(1)
    known = [part for part in parts if not isinstance(part, Dim)]
    if known or len(parts) < 2:
        return max(known) if known else next(iter(parts), 1)
    return of(Derived("broadcast", frozenset(parts)))


def substitute(size: Size, replacement: Callable[[Symbol], Size | None]) -> Size:
    """`size` with each symbol replaced by `replacement(symbol)`, where that is not None."""
    if not isinstance(size, Dim):
        return size
    total: Size = 0
    for monomial, factor in size.terms.items():
        product: Size = factor
        for atom, power in monomial:
            value = _substitute_atom(atom, replacement)
            for _ in range(power):
                product = product * value
        total = total + product
    return total


def _substitute_atom(atom: Atom, replacement: Callable[[Symbol], Size | None]) -> Size:
    if isinstance(atom, Symbol):
        value = replacement(atom)
        return of(atom) if value is None else value
    operands = [substitute(operand, replacement) for operand in atom.operands]
    if atom.function == "floordiv":
        return floordiv(*operands) if operands[1] != 0 else of(atom)
    if atom.function == "broadcast":
        return broadcast(*operands)
    return (maximum if atom.function == "max" else minimum)(*operands)


def example(size: Size) -> int | None:
    """The value of `size` in the example, if that follows from the inputs' sizes."""
    value = substitute(size, lambda symbol: symbol.example)
    return None if isinstance(value, Dim) else value
