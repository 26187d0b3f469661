"""How a Variable and its array share memory.

As a rule they are one storage cell, so that each sees the other's writes. A program that gives a Variable another array
is compiled again with the remedy `REBINDING`. Then each Variable has a cell of its own, which merely *may* be its
array's: replacing its content is exact, and a write in place makes the other side unreadable.
"""

from __future__ import annotations

from typing import Any

from chainer import Variable

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Region, Value
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Cell, Conflict, Interpreter, Watcher, arrays

REBINDING = arrays.SEPARATE_WRAPPERS
_MOVES = frozenset({"Reshape", "Transpose", "Slice", "Split", "Squeeze", "Unsqueeze", "Gather", "Expand"})
_KEEP_NO_RESULT = frozenset({"Add", "Sub", "Mul", "Neg", "Gemm", "MatMul", "Conv", "Concat", "Where", "StopGradient"})


class _BareCells(set[Cell]):
    """The storage of bare arrays that a Variable may hold too."""


def _bare_cells(vm: Interpreter) -> set[Cell]:
    return vm.scratch(_BareCells)


class _Exposure(list[Watcher]):
    """Holds the watcher, once there is one."""


def _exposure(vm: Interpreter) -> Watcher:
    holder = vm.scratch(_Exposure)
    if not holder:
        holder.append(Watcher(vm.heap))
    return holder[0]


def expose(vm: Interpreter, cell: Cell) -> None:
    """Record that the program has held this memory as a plain array, and so can write to it behind a Variable."""
    vm.heap.link(_exposure(vm), cell)


def is_exposed(vm: Interpreter, cell: Cell) -> bool:
    return _exposure(vm) in cell.aliases


def held_by(vm: Interpreter, array: Array, wrapper: type | None) -> Array:
    """The memory of `array`, held by a new `wrapper`, or bare."""
    if vm.gradient and array.wrapper is None:
        expose(vm, array.storage)
    if REBINDING not in vm.remedies:
        return arrays.rewrap(array, wrapper)
    result = arrays.maybe_view(vm, array, vm.data(array), wrapper)
    _bare_cells(vm).update(side.storage for side in (array, result) if side.wrapper is None)
    return result


def existing_variable(vm: Interpreter, array: Array) -> Array:
    """The Variable around one of the user's own arrays. It was there before the program ran, on every path."""
    if REBINDING not in vm.remedies:
        return arrays.rewrap(array, Variable)
    content = vm.heap.get(array.storage)
    if content is not array.storage.initial:
        content = Conflict("this Variable shares memory with an array that the program has written to")
    storage = Cell(vm.heap, "array", array.storage.name, content, old=True)
    arrays.may_be(vm, storage, array.storage)
    _bare_cells(vm).add(array.storage)
    return Array(storage, wrapper=Variable)


def replace_array(vm: Interpreter, variable: Array, array: Array) -> None:
    """`variable.array = array`."""
    if array.storage is variable.storage and array.views[: len(variable.views)] == variable.views:
        if all(step.write is _write_under_history for step in array.views[len(variable.views) :]):
            return  # the end of `x.array += 1`, which has written in place
    if REBINDING not in vm.remedies or vm.gradient or variable.views:
        cause = "giving this Variable another array cannot be compiled" + (" with gradients" if vm.gradient else "")
        raise Refusal(cause, "make a new Variable", remedies=[] if vm.gradient else [REBINDING])
    bare = _bare_cells(vm)
    bare.add(array.storage)
    untouched = {cell: vm.heap.get(cell) for cell in variable.storage.aliases if cell in bare}
    vm.write(variable.storage, vm.data(array))  # whatever else may be this very Variable becomes unreadable
    vm.heap.apply(untouched)
    arrays.may_be(vm, variable.storage, array.storage)


def without_history(vm: Interpreter, array: Array, wrapper: type | None) -> Array:
    """As `held_by`, and no gradient goes back through the result."""
    if not vm.gradient or vm.data(array).dtype.kind != "f":
        return held_by(vm, array, wrapper)
    return arrays.view(vm, array, op.StopGradient, _write_under_history, wrapper)


def _write_under_history(old: Tensor, new: Tensor) -> Tensor:
    """The values of `new` and the gradient of `old`: a Variable keeps its creator when its array is written to."""
    if _may_be_retained(old.value):
        raise Refusal(
            "Chainer's backward pass would read this array as it is after the write, and a graph's as it was before",
            "compute a new Variable, with `F.where` for one",
        )
    zero = old - op.StopGradient(old)
    return op.StopGradient(new) + op.Where(op.IsNaN(zero), 0, zero)


def _may_be_retained(value: Value, reader: Any = None) -> bool:
    """Whether the function that made `value`, or one that has used it, may have kept it for its backward pass."""
    region: Region | None = op.current().region
    while region is not None:
        for node in region.walk():
            if node is not reader and node.op not in ("StopGradient", "Shape") and value in node.inputs:
                return True
        region = region.parent
    if value.node is None:
        return value.region is not None and value.region.parent is not None  # carried by a loop
    if value.node.op in _MOVES and (source := value.node.inputs[0]):
        return _may_be_retained(source, value.node)
    return value.node.op not in _KEEP_NO_RESULT
