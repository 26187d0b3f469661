"""Symbolic sizes as run-time values, and as functions of a loop's trip number.

`evaluate` is the one way from a size to a tensor. Each stage tells it where a size can be read: `compute` reads at
`Symbol.origin`, which `simplify` leaves up to date for the other passes, while autodiff and the back end keep surveys.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Dim, Region, SequenceType, Size, Symbol, Value, dims
from py2onnx.ops import Tensor


def is_visible(sizes: Iterable[Size | None], region: Region | None = None) -> bool:
    """Whether each size means one number throughout `region` (the current one), and can be computed there."""
    return all(size is not None and op.current().sees_size(size, region) for size in sizes)


def number(value: Value | None) -> Size | None:
    """An integer scalar as a symbolic size, if it is tracked."""
    return value.sizes[0] if value is not None and value.sizes and not value.type.shape else None


def symbol_of(size: Size | None) -> Symbol | None:
    atom = dims.as_atom(size)
    return atom if isinstance(atom, Symbol) else None


def at_trip(size: Size, trip: Value, position: Size) -> Size:
    symbol = symbol_of(number(trip))
    return dims.substitute(size, lambda other: position if other is symbol else None)


def progression(size: Size | None, trip: Value) -> tuple[Size, int] | None:
    """`(start, step)`, if `size` is `start + step * trip` with a start that the current region knows."""
    counter = number(trip)
    if size is None or counter is None:
        return None
    start = at_trip(size, trip, 0)
    step = at_trip(size, trip, 1) - start
    return (start, step) if isinstance(step, int) and start + step * counter == size and is_visible([start]) else None


def given_positive(size: Size) -> Size:
    """A simpler spelling of `size` that holds where it is positive: `max(n, 0) - 1` is then `n - 1`."""
    offset = size.terms.get(frozenset(), 0) if isinstance(size, Dim) else 0
    atom = dims.as_atom(size - offset)
    if offset <= 0 and isinstance(atom, dims.Derived) and atom.function == "max" and 0 in atom.operands:
        [other] = (operand for operand in atom.operands if operand != 0)
        return given_positive(other + offset)
    return size


def may_wrap(size: Size) -> bool:
    """Whether computing `size` could overflow on the way. A quotient, taken apart, has unchecked dividends."""
    atoms = (atom for monomial in size.terms for atom, _ in monomial) if isinstance(size, Dim) else ()
    for atom in (atom for atom in atoms if isinstance(atom, dims.Derived)):
        if any(map(may_wrap, atom.operands)):
            return True
        if isinstance(atom.operands, tuple) and dims.as_atom(atom.operands[0]) is None:
            symbols = dims.symbols(atom.operands[0])
            if any(s.name != "trip" and (s.origin is None or s.origin[1] is None) for s in symbols):
                return True
    return False


def evaluate(size: Size, read: Callable[[Size], Tensor | None], order: Callable[[Size], Any]) -> Tensor:
    """`size` as an int64 scalar. `read` gives each symbol, and any other part that should not be taken apart.

    `order` is a sort key that does not depend on memory addresses, so that the same program gives the same bytes. What
    changes least often should come first, so that it can leave a loop.
    """

    def part(size: Size) -> Tensor:
        return evaluate(size, read, order)

    if not isinstance(size, Dim):
        return op.tensor(size)
    if (result := read(size)) is not None:
        return result
    if (atom := dims.as_atom(size)) is not None:
        assert isinstance(atom, dims.Derived), f"the size {size} cannot be read here"
        operands = atom.operands if isinstance(atom.operands, tuple) else sorted(atom.operands, key=order)
        result = reduce(_FUNCTIONS[atom.function], map(part, operands))
    else:
        for monomial, factor in sorted(size.terms.items(), key=lambda term: order(Dim({term[0]: 1}))):
            atoms = sorted((dims.of(atom) for atom, power in monomial for _ in range(power)), key=order)
            term = reduce(op.multiply, map(part, atoms), op.tensor(factor if result is None else abs(factor)))
            result = term if result is None else result + term if factor > 0 else result - term
    assert result is not None
    if result.const is None and result.value.sizes is None:
        result.value.sizes = (size,)
    return result


def read_size(value: Value, axis: int | None) -> Tensor:
    """The size of `value` along `axis`; with None, the integer that `value` is."""
    if axis is None:
        return Tensor(value, weak=True)
    if isinstance(value.type, SequenceType):  # an input, whose items all have this size
        filled = op.SequenceLength(value) > 0
        size: Tensor = op.cond(filled, lambda: op.SequenceAt(value, 0).size_of(axis), lambda: 0)
        return size
    return op.tensor(Tensor(value).size_of(axis))


def compute(size: Size) -> Tensor:
    """A visible size as an int64 scalar."""
    return evaluate(size, _read_at_origin, _order)


def compute_shape(sizes: Sequence[Any]) -> Tensor:
    return op.shape_tensor([compute(size) for size in sizes])


def _read_at_origin(size: Size) -> Tensor | None:
    symbol = symbol_of(size)
    return read_size(*symbol.origin) if symbol and symbol.origin else None


def _order(size: Size) -> tuple[Any, ...]:
    return sorted(map(_birthplace, dims.symbols(size)), reverse=True), str(size)


def _birthplace(symbol: Symbol) -> tuple[int, ...]:
    assert symbol.origin is not None
    value, axis = symbol.origin
    region, node, place = value.region, value.node, -1 if axis is None else axis
    if region is None:
        return (-1, 0, 0, place)
    if node is None:
        return (region.depth, -1, region.parameters.index(value) if value in region.parameters else -1, place)
    position = region.nodes.index(node) if node in region.nodes else -1
    return (region.depth, position, node.outputs.index(value), place)


def _broadcast(a: Tensor, b: Tensor) -> Tensor:
    return op.where(op.equal(a, 1), b, a)


_FUNCTIONS: dict[str, Any] = {
    "floordiv": op.floor_divide,
    "min": op.minimum,
    "max": op.maximum,
    "broadcast": _broadcast,
}
