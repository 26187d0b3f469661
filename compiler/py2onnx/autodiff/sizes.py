"""Where the forward pass's symbolic sizes can be read, and which of them stay the same throughout a region."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from py2onnx import ops as op
from py2onnx.ir import Dim, Region, SequenceType, Size, Symbol, TensorType, Type, Value, dims
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import evaluate, read_size

_Type = TypeVar("_Type")


class _Holder(NamedTuple):
    serial: int  # its place in the program
    value: Value
    axis: int | None  # None if the value is the integer itself

    def read(self) -> Tensor:
        return read_size(self.value, self.axis)


class Sizes:
    """A survey of the forward pass. A size is *fixed* in a region if it can be computed before the region runs."""

    def __init__(self, body: Region) -> None:
        self._holders: dict[Size, list[_Holder]] = defaultdict(list)
        self._entered_at: dict[Region, int] = {}
        self._serials: dict[Symbol, int] = {}
        self._serial = 0
        self.born_in: dict[Symbol, Region] = {}
        self.loop_around: dict[Region | None, Region | None] = {None: None}  # the innermost body; it may be the key
        self._survey(body, None)

    def _survey(self, region: Region, loop: Region | None) -> None:
        self._entered_at[region], self.loop_around[region] = self._serial, loop
        for value in region.parameters:
            self._record(value, region)
        for node in region.nodes:
            for inner in node.regions:
                self._survey(inner, inner if node.op == "Loop" else loop)
            if node.op != "Placeholder" and not node.attributes.get("any_rank"):
                for value in node.outputs:
                    self._record(value, region)

    def _record(self, value: Value, region: Region) -> None:
        places: list[tuple[int | None, Size | None]] = list(enumerate(value.type.shape))
        places += [(None, size) for size in value.sizes or ()]
        for axis, size in places:
            if isinstance(size, Dim):
                for symbol in dims.symbols(size):
                    self.born_in.setdefault(symbol, region)
                    self._serials.setdefault(symbol, self._serial)
                if isinstance(value.type, TensorType) and (axis is not None or not value.type.rank):
                    self._holders[size].append(_Holder(self._serial, value, axis))
                self._serial += 1

    def _holder_before(self, size: Size, region: Region) -> _Holder | None:
        for holder in self._holders.get(size, ()):
            if holder.serial >= self._entered_at[region]:
                break
            if region.sees(holder.value):
                return holder
        return None

    def _follows_from_symbols(self, size: Size, region: Region) -> bool:
        return all(self._holder_before(dims.of(symbol), region) for symbol in dims.symbols(size))

    def is_fixed(self, shape: Iterable[Size | None], region: Region) -> bool:
        return all(
            size is not None and (self._follows_from_symbols(size, region) or self._holder_before(size, region))
            for size in shape
        )

    def seen_from_outside(self, type_: _Type, region: Region) -> _Type:
        """`type_`, with nothing said of the sizes that are not fixed in `region`."""
        assert isinstance(type_, (TensorType, SequenceType))
        unknown: Any = dims.fresh if isinstance(type_, TensorType) else lambda: None
        shape: Any = tuple(size if self.is_fixed([size], region) else unknown() for size in type_.shape)
        return replace(type_, shape=shape)

    def compute(self, size: Size, region: Region) -> Tensor:
        """A size that is fixed in `region`, from the outermost values that tell it."""

        def read(part: Size) -> Tensor | None:
            if not isinstance(dims.as_atom(part), Symbol) and self._follows_from_symbols(part, region):
                return None
            holder = self._holder_before(part, region)
            return None if holder is None else holder.read()

        return evaluate(size, read, self._order)

    def _order(self, size: Size) -> tuple[list[int], str]:
        return sorted(self._serials[symbol] for symbol in dims.symbols(size)), str(size)

    def measure(self, x: Tensor, axis: int, region: Region) -> Tensor:
        """`x.shape[axis]`, for the backward pass of `region`, from a source that leaves little to be saved."""
        size = x.dims[axis]
        if self.is_fixed([size], region):
            return self.compute(size, region)
        holder = next((holder for holder in self._holders.get(size, ()) if region.sees(holder.value)), None)
        return op.tensor(x.size_of(axis)) if holder is None else holder.read()

    def shape(self, x: Tensor, region: Region) -> list[Tensor]:
        return [self.measure(x, axis, region) for axis in range(x.ndim)]

    def filler(self, type_: TensorType | SequenceType, region: Region) -> Value:
        """Zeros, for the path that has no real value. They have every size of `type_` that is fixed in `region`."""
        if isinstance(type_, SequenceType):
            return op.SequenceEmpty(type_.dtype, self.seen_from_outside(type_, region).shape)
        # On this path nothing says that a size such as `n - 1` is not negative.
        shape = [op.Max(self.compute(size, region), 0) if self.is_fixed([size], region) else 1 for size in type_.shape]
        return op.full(shape, 0, type_.dtype).value


def filled_type(type_: Type) -> Type:
    """A type that holds both for a value of `type_` and for its `filler`."""
    if not isinstance(type_, TensorType):
        return type_
    return replace(type_, shape=tuple(dims.maximum(size, 0) for size in type_.shape))
