"""What a faster form of a loop takes for granted: at compile time, or in one test in front of the loop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

from py2onnx import ops as op
from py2onnx.ir import Dim, Size, dims
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, may_wrap


class Unsuitable(Exception):
    """The loop is left as it is."""


def insist(condition: object) -> None:
    if not condition:
        raise Unsuitable


def are_nonnegative(premises: Collection[Size]) -> Tensor:
    """Premises that change alike with the loops around this one share a test, so that the rest of it can leave."""
    insist(not any(map(may_wrap, premises)))
    groups: dict[Size, list[Size]] = defaultdict(list)
    for size in dict.fromkeys(premises):
        if not op.current().is_nonnegative(size):
            changing = _changing_part(size)
            groups[changing].append(size - changing)
    tests = (
        compute(changing) + op.Min(*map(compute, strongest(rests))) >= 0
        for changing, rests in sorted(groups.items(), key=lambda group: group[0] != 0)
    )
    return reduce(op.And, tests, op.tensor(True))


def strongest(premises: Iterable[Size]) -> list[Size]:
    """Of those that differ by a constant, the one that implies the others."""
    least: dict[Size, int] = {}
    for size in premises:
        constant = _constant_part(size)
        least[size - constant] = min(constant, least.get(size - constant, constant))
    return [rest + constant for rest, constant in least.items()]


def _constant_part(size: Size) -> int:
    return size.terms.get(frozenset(), 0) if isinstance(size, Dim) else size


def _changing_part(size: Size) -> Size:
    terms = (Dim({monomial: factor}) for monomial, factor in size.terms.items()) if isinstance(size, Dim) else ()
    return sum(term for term in terms if any(symbol.name == "trip" for symbol in dims.symbols(term)))
