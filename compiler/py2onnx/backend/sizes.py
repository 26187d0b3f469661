"""Computing a symbolic size from the values that a region can read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from py2onnx import ops as op
from py2onnx.ir import Dim, Size, TensorType, Value, dims
from py2onnx.ops import Tensor


class SizeSources:
    def __init__(self) -> None:
        self._places: dict[Size, list[tuple[Value, int | None]]] = defaultdict(list)

    def record(self, value: Value) -> None:
        if isinstance(value.type, TensorType):
            for axis, size in enumerate(value.type.shape):
                if isinstance(size, Dim):
                    self._places[size].append((value, axis))
            if value.sizes and not value.type.rank:
                self._places[value.sizes[0]].append((value, None))

    def compute(self, size: Size) -> Tensor | int | None:
        """`size` as a scalar, or None if it depends on something that is not visible."""
        if not isinstance(size, Dim):
            return size
        atom = dims.as_atom(size)
        # A value whose size is a formula may be a placeholder, while the first to have a symbol seldom is.
        if isinstance(atom, dims.Symbol) or not all(self._place(dims.of(symbol)) for symbol in dims.symbols(size)):
            if (place := self._place(size)) is not None:
                return Tensor(place[0], weak=True) if place[1] is None else Tensor(place[0]).size_of(place[1])
            if isinstance(atom, dims.Symbol):
                return None
        if atom is not None:
            operands = atom.operands if isinstance(atom.operands, tuple) else sorted(atom.operands, key=self._key)
            return self._combine(atom.function, [self.compute(operand) for operand in operands])
        terms = []
        for monomial, factor in sorted(size.terms.items(), key=lambda term: self._key(Dim(dict([term])))):
            factors = sorted((dims.of(atom) for atom, power in monomial for _ in range(power)), key=self._key)
            terms.append(self._combine("product", [factor, *map(self.compute, factors)]))
        return self._combine("sum", terms)

    def _place(self, size: Size) -> tuple[Value, int | None] | None:
        return next((place for place in self._places.get(size, ()) if op.current().region.sees(place[0])), None)

    def _key(self, size: Size) -> tuple[str, list[int]]:
        """An order that does not depend on memory addresses, so that the same program gives the same bytes."""
        seen = {place: index for index, place in enumerate(self._places)}
        return str(size), sorted(seen.get(dims.of(symbol), -1) for symbol in dims.symbols(size))

    @staticmethod
    def _combine(function: str, operands: Sequence[Tensor | int | None]) -> Tensor | None:
        if any(operand is None for operand in operands):
            return None
        return reduce(_FUNCTIONS[function], map(op.tensor, operands))


def _broadcast(a: op.Operand, b: op.Operand) -> Tensor:
    return op.where(op.equal(a, 1), b, a)


_FUNCTIONS = {
    "sum": op.add,
    "product": op.multiply,
    "floordiv": op.floor_divide,
    "min": op.minimum,
    "max": op.maximum,
    "broadcast": _broadcast,
}
