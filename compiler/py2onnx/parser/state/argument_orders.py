"""The compiler takes each array argument to be in C order. This records where a program could tell that it is not."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from py2onnx.ir import Value
from py2onnx.ops import Tensor
from py2onnx.parser.state.heap import Cell
from py2onnx.parser.state.values import Array, Rows

if TYPE_CHECKING:
    from py2onnx.parser.interpreter import Interpreter

_OWN_ORDER = frozenset({"Shape", "Gemm", "ConstantOfShape", "Range"})  # whatever the order of their operands


def decides_value(vm: Interpreter, array: Array) -> None:
    """What the program computes here depends on how `array` lies in memory."""
    for argument in _sources(vm, array):
        vm.heap.journal.ordered.setdefault(argument, vm.stack())


def decides_sharing(vm: Interpreter, array: Array, result: Any) -> None:
    """The same for whether `result` is a view of `array` or a copy, which shows only after a write to one of them."""
    if sources := _sources(vm, array):
        for storage in (array.storage, *([result.storage] if isinstance(result, Array) else ())):
            vm.heap.journal.ordered_if_written.setdefault(storage, {}).update(dict.fromkeys(sources, vm.stack()))


def _sources(vm: Interpreter, array: Array) -> list[Cell]:
    """The arguments that `array` may be part of, or may have taken its order from."""
    journal, storage = vm.heap.journal, array.storage
    data = vm.heap.peek(storage)
    if not storage.birth or storage in journal.laid_out or not isinstance(data, Tensor):
        return []
    if storage in journal.arguments:
        return [storage]
    inputs = _ancestors(data.value)
    inherited = [cell for cell, first in journal.arguments.items() if not inputs.isdisjoint(_stored(first))]
    return [*journal.arguments_behind(storage), *inherited]


def _stored(content: Any) -> tuple[Value, ...]:
    return (content.value,) if isinstance(content, Tensor) else content.columns if isinstance(content, Rows) else ()


def _ancestors(value: Value) -> set[Value]:
    """The values of two or more axes that `value` was computed from."""
    found: set[Value] = set()
    pending: list[Value | None] = [value]
    while pending:
        top = pending.pop()
        if top is None or top in found or top.type.rank < 2:
            continue
        found.add(top)
        if top.node is not None and top.node.op not in _OWN_ORDER:
            pending += [*top.node.inputs, *(result for region in top.node.regions for result in region.results)]
        elif top.node is None and top.region is not None and top.region.parent is not None:
            pending += _inputs_around(top)  # a loop that is still being built carries it, from who knows where
    return found


def _inputs_around(value: Value) -> list[Value]:
    region = value.region
    while region is not None and region.parent is not None:
        region = region.parent
    return region.parameters if region else []
