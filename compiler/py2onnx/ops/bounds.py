"""Proofs that a symbolic size is not negative. False means "not proved", never "negative"."""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx.ir import Dim, Size, dims


def is_nonnegative(size: Size, facts: Sequence[Dim] = (), depth: int = 3) -> bool:
    """Whether `size >= 0` follows from the meaning of its atoms, given that no size in `facts` is negative."""
    if dims.is_nonnegative(size):
        return True
    if not isinstance(size, Dim) or depth == 0:
        return False
    if any(_cancels(fact, size) and is_nonnegative(size - fact, facts, depth - 1) for fact in facts):
        return True
    for monomial, factor in size.terms.items():
        atom = dims.as_atom(Dim({monomial: 1}))
        if isinstance(atom, dims.Derived):
            quantifier = all if atom.function == ("min" if factor > 0 else "max") else any
            candidates = _without(atom, factor, size - dims.of(atom) * factor)
            if quantifier(is_nonnegative(candidate, facts, depth - 1) for candidate in candidates):
                return True
    return False


def _cancels(fact: Dim, size: Dim) -> bool:
    """Whether subtracting `fact` shrinks a term of `size` that may be negative."""
    if set(dims.symbols(fact)).isdisjoint(dims.symbols(size)):
        return False
    return any(
        factor * fact.terms.get(monomial, 0) > 0 and (factor < 0 or not all(atom.nonnegative for atom, _ in monomial))
        for monomial, factor in size.terms.items()
    )


def _without(atom: dims.Derived, factor: int, rest: Size) -> list[Size]:
    """Sizes free of `atom` whose signs bound that of `rest + factor * atom`."""
    if atom.function in ("min", "max"):
        return [rest + operand * factor for operand in atom.operands]
    if atom.function == "floordiv":
        numerator, divisor = atom.operands
        if isinstance(divisor, int):
            bound = numerator if factor < 0 else numerator - (divisor - 1)
            return [rest * divisor + bound * factor + (divisor - 1)]
    return []
