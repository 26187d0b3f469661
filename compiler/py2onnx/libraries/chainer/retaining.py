"""Which of its arguments a Chainer function keeps for its backward pass: those whose values its derivative needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import chainer.functions as F
from chainer import Variable

from py2onnx.ir import Value
from py2onnx.libraries.chainer import memory
from py2onnx.parser import interface as parser
from py2onnx.parser.interface import Array, Cell, Choice, Interpreter, PyValue, Rows

# The derivative of these does not depend on their float operands.
_LINEAR = frozenset(
    """Add Sub Neg Cast Identity Where Concat Split Slice Gather GatherND GatherElements Reshape Squeeze Unsqueeze Tile
    Transpose Expand Pad ScatterND ScatterElements ReduceSum ReduceMean CumSum SequenceAt SequenceConstruct
    SequenceInsert ConcatFromSequence SplitToSequence""".split()
)
# These convert an array of another dtype, and keep the copy.
_CONVERTING = frozenset(
    getattr(Variable, f"__{name}__") for name in "add sub rsub mul truediv rtruediv pow rpow matmul rmatmul".split()
)


def retain(vm: Interpreter, function: PyValue, arguments: tuple[Any, ...], result: Any) -> None:
    """Watch the plain arrays behind `arguments`. Writes through a Variable's `.array` are for `memory` to judge."""
    given = list(_holders(vm, arguments))
    exposed = [x for x in given if (cell := _cell_of(x)) and (_is_bare(x) or memory.is_exposed(vm, cell))]
    index_lists = list(_lists(vm, arguments)) if function is F.get_item else []
    if not exposed and not index_lists:
        return
    results = [value for holder in _holders(vm, result) for value in _values(vm, holder)]
    for index in index_lists:
        _retention(vm, results).keep(vm, vm.heap.contents_cell(index))
    if function in _CONVERTING:
        exposed = [x for x in exposed if all(value.type.dtype == results[0].type.dtype for value in _values(vm, x))]
    needed = _needed(results, {value for holder in given for value in _values(vm, holder)})
    for holder in exposed:
        cell = _cell_of(holder)
        assert cell is not None
        memory.expose(vm, cell)  # the result may be a view of it
        if not needed.isdisjoint(_values(vm, holder)):
            if isinstance(holder, Array):
                _retention(vm, results).keep_array(vm, holder)
            else:
                _retention(vm, results).keep(vm, cell)


def _retention(vm: Interpreter, results: list[Value]) -> parser.Retention:
    kept = parser.here(vm)
    kept.add_results(results)
    return kept


def _lists(vm: Interpreter, index: PyValue) -> Iterator[list[Any]]:
    index = vm.narrow(index)
    if isinstance(index, list):
        yield index
    elif isinstance(index, tuple):
        for part in index:
            yield from _lists(vm, part)


def _holders(vm: Interpreter, value: PyValue) -> Iterator[Array | Rows]:
    value = vm.narrow(vm.lift(value))
    if isinstance(value, (Array, Rows)):
        yield value
    elif isinstance(value, list):
        yield from _holders(vm, vm.read(vm.heap.contents_cell(value)))
    elif isinstance(value, (tuple, Choice)):
        for part in (option for _, option in value.options) if isinstance(value, Choice) else value:
            yield from _holders(vm, part)


def _cell_of(holder: Array | Rows) -> Cell | None:
    return holder.storage if isinstance(holder, Array) else holder.pool


def _is_bare(holder: Array | Rows) -> bool:
    return getattr(holder if isinstance(holder, Array) else holder.form, "wrapper", None) is None


def _values(vm: Interpreter, holder: Array | Rows) -> list[Value]:
    return [vm.data(holder).value] if isinstance(holder, Array) else list(holder.columns)


def _needed(results: list[Value], arguments: set[Value]) -> set[Value]:
    """The `arguments` that reach a result as an index, a condition, or an operand of something that is not linear."""
    seen: set[tuple[Value, bool]] = set()
    pending = [(value, False) for value in results]
    while pending:
        value, is_needed = step = pending.pop()
        node = value.node
        if step not in seen and value not in arguments and node is not None and node.op != "Shape":
            is_needed = is_needed or node.op not in _LINEAR
            inner = [part for region in node.regions for part in region.walk()]
            read = [x for part in (node, *inner) for x in part.inputs if x is not None]
            pending += [(x, is_needed or x.type.dtype.kind != "f") for x in read]
        seen.add(step)
    needed = {value for value, is_needed in seen if is_needed}
    # What a function computes from a constant is folded into another, which does not say where it came from.
    has_folded = any(x.const is not None and x.const.ndim and x not in arguments for x in needed)
    return {x for x in arguments if x in needed or (x.const is not None and (has_folded or not x.const.ndim))}
