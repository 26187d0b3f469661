"""The IR values in which joined tensors end up: outputs of an `If`, and values carried by a `Loop`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, SequenceType, Size, TensorType, Value, dims
from py2onnx.ir.editing import with_sizes
from py2onnx.ops import Tensor
from py2onnx.ops.builder import Builder

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter


def joined_value(
    builder: Builder, sources: Sequence[Value | None], name: str, shared: dict[Hashable, Size] | None = None
) -> Value:
    """A new value whose type covers `sources`. Axes that vary alike share a symbol, if `shared` is given."""
    present = [source for source in sources if source is not None]
    filled = [source for source in present if source.node is None or source.node.op != "SequenceEmpty"] or present
    first = filled[0].type

    def common(sizes: Sequence[Size | None]) -> Size | None:
        resolved = {None if size is None else builder.resolve(size) for size in sizes}
        size = resolved.pop()
        return size if not resolved and builder.sees_size(size) else None

    axes = list(zip(*(source.type.shape for source in filled), strict=True))
    name = name if name.isidentifier() else ""
    if isinstance(first, SequenceType):
        return Value(replace(first, shape=tuple(map(common, axes)), examples=()), name)
    shape = []
    for sizes in axes:
        size = common(sizes)
        if size is None:
            size = dims.fresh() if shared is None else shared.setdefault(sizes, dims.fresh())
        shape.append(size)
    value = Value(TensorType(first.dtype, tuple(shape)), name)
    if first.dtype == np.int64 and not shape:
        numbers = [source.sizes[0] if source.sizes else None for source in present]
        size = common(numbers)
        nonnegative = all(number is not None and dims.is_nonnegative(number) for number in numbers)
        value.sizes = (dims.fresh(name, nonnegative=nonnegative) if size is None else size,)
    return value


def _or_placeholder(builder: Builder, region: Region, source: Value | None, like: Value) -> Value:
    if source is not None:
        return source
    shape: Any = tuple(size if isinstance(size, int) else None for size in like.type.shape)
    if isinstance(like.type, TensorType):
        shape = tuple(dims.fresh() if size is None else size for size in shape)
    with builder.inside(region):
        return builder.emit("Placeholder", [], [replace(like.type, shape=shape)])[0]


class IfOutputs:
    def __init__(self, vm: Interpreter, condition: Tensor, regions: Sequence[Region]) -> None:
        self._vm, self._condition, self._regions = vm, condition, regions
        self._outputs: list[Value] = []

    def add(self, then: Value | None, otherwise: Value | None, name: str = "") -> Value:
        builder = self._vm.builder
        if then and otherwise and _is_scalar(then) and builder.region.sees(then) and builder.region.sees(otherwise):
            output = self._select(Tensor(then), Tensor(otherwise)).value
        else:
            output = joined_value(builder, [then, otherwise], name)
            for region, source in zip(self._regions, (then, otherwise), strict=True):
                region.results.append(_or_placeholder(builder, region, source, output))
            self._outputs.append(output)
        if then and otherwise and _is_scalar(then) and then.type.dtype == bool:
            self._record_implications(output, then, otherwise)
        return output

    def _select(self, a: Tensor, b: Tensor) -> Tensor:
        condition = self._condition
        if a.dtype != bool or (a.const is None and b.const is None):
            return op.Where(condition, a, b)
        if b.const is not None:
            return op.Or(op.Not(condition), a) if b.const else op.And(condition, a)
        return op.Or(condition, b) if a.const else op.And(op.Not(condition), b)

    def _record_implications(self, output: Value, then: Value, otherwise: Value) -> None:
        """Where the output is not one arm's constant, the other arm ran: so `a and b` narrows as `a` and `b` do."""
        for constant, other, taken in ((otherwise, then, True), (then, otherwise, False)):
            if constant.const is not None:
                truth = not constant.const
                implied = [(self._condition.value, taken), (other, truth)]
                self._vm.implications.setdefault((output, truth), []).extend(implied)

    def emit(self) -> None:
        if self._outputs or any(node.failure for region in self._regions for node in region.walk()):
            builder = self._vm.builder
            builder.add(Node("If", [self._condition.value], self._outputs, {}, list(self._regions), builder.locate()))


def _is_scalar(value: Value) -> bool:
    return isinstance(value.type, TensorType) and not value.type.shape


class Carried:
    """The values of one join of a loop. They are the parameters of the next pass, or, after the last, the outputs."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._shared: dict[Hashable, Size] = {}
        self.values: list[Value] = []
        self._sources: list[Sequence[Value | None]] = []

    def add(self, sources: Sequence[Value | None], name: str, in_option: bool) -> Value:
        always_real = not in_option and None not in sources  # a placeholder's sizes must not speak for others
        self.values.append(joined_value(self._builder, sources, name, self._shared if always_real else None))
        self._sources.append(sources)
        return self.values[-1]

    def outline(self) -> list[tuple[str, object]]:
        """Equal for two joins whose values have the same types."""
        numbers: dict[Size | None, int] = {}

        def token(size: Size | None) -> Hashable:
            if size is None or self._builder.sees_size(size):
                return size
            return numbers.setdefault(size, len(numbers)), dims.is_nonnegative(size)

        return [(v.name, (v.type.dtype, *map(token, (*v.type.shape, *(v.sizes or ()))))) for v in self.values]

    def emit(self, count: Tensor | None, condition: Tensor | None, body: Region, go_on: Tensor) -> None:
        """Add the `Loop` whose last pass built `body`."""
        builder = self._builder
        inputs = [_value(count), _value(condition)]
        body.results.append(go_on.value)
        outputs = []
        for output, parameter, (initial, head, final) in zip(
            self.values, body.parameters[1:], self._sources, strict=True
        ):
            assert head is parameter, "a loop's state changed after its fixpoint"
            inputs.append(_or_placeholder(builder, builder.region, initial, output))
            body.results.append(final or parameter)
            trips, course = count if condition is None else None, (initial, parameter, final)
            self._settle_sizes(output, trips, course)
            total = self._total(trips, *(x.sizes[0] if x and x.sizes else None for x in course))
            if isinstance(total, int):
                outputs.append(Value(output.type))
                output.const = np.array(total, np.int64)
            else:
                outputs.append(output)
            output.sizes = output.sizes if total is None else (total,)
        builder.add(Node("Loop", inputs, outputs, {}, [body], builder.locate()))

    def sketch(self, count: Tensor | None) -> None:
        """Give the outputs after a rough pass, on the guess that what grew on its trip grows on each of `count`."""
        for output, course in zip(self.values, self._sources, strict=True):
            self._settle_sizes(output, count, course)
        self._builder.add(Node("Placeholder", [], self.values))

    def _settle_sizes(self, output: Value, count: Tensor | None, course: Sequence[Value | None]) -> None:
        """An output may be a placeholder, so a size that is not known must not speak for others."""
        if isinstance(output.type, TensorType):
            axes = zip(output.type.shape, *(x.type.shape if x else [None] * output.type.rank for x in course))
            sizes = [size if self._builder.sees_size(size) else self._total(count, *rest) for size, *rest in axes]
            output.type = with_sizes(output.type, sizes)

    def _total(self, count: Tensor | None, *course: Size | None) -> Size | None:
        """The last value of a counter, such as the length of a list that grows by one item on each trip."""
        initial, before, after = course
        if count is None or not count.value.sizes or initial is None or before is None or after is None:
            return None
        if not isinstance(step := after - before, int):
            return None
        total = self._builder.resolve(initial + step * dims.maximum(count.value.sizes[0], 0))
        return total if self._builder.sees_size(total) else None


def _value(tensor: Tensor | None) -> Value | None:
    return None if tensor is None else tensor.value
