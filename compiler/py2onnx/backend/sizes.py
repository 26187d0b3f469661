"""Computing a symbolic size from the values that a region can read."""

from __future__ import annotations

from collections import defaultdict

from py2onnx import ops as op
from py2onnx.ir import Dim, Size, TensorType, Value, dims
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import evaluate, read_size, symbol_of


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
        return evaluate(size, self._read, self._key) if self.is_known(size) else None

    def is_known(self, size: Size) -> bool:
        if not isinstance(size, Dim) or self._place(size) is not None:
            return True
        if (atom := dims.as_atom(size)) is not None:
            return isinstance(atom, dims.Derived) and all(map(self.is_known, atom.operands))
        return all(self.is_known(dims.of(atom)) for monomial in size.terms for atom, _ in monomial)

    def _read(self, size: Size) -> Tensor | None:
        # A value whose size is a formula may be a placeholder, while the first to have a symbol seldom is.
        if symbol_of(size) is None and all(self._place(dims.of(symbol)) for symbol in dims.symbols(size)):
            return None
        place = self._place(size)
        return None if place is None else read_size(*place)

    def _place(self, size: Size) -> tuple[Value, int | None] | None:
        return next((place for place in self._places.get(size, ()) if op.current().region.sees(place[0])), None)

    def _key(self, size: Size) -> tuple[str, list[int]]:
        seen = {place: index for index, place in enumerate(self._places)}
        return str(size), sorted(seen.get(dims.of(symbol), -1) for symbol in dims.symbols(size))
