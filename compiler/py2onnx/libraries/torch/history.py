"""What autograd knows of a tensor's past, and the writes that it does not see. Only gradient graphs need this."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Location, Refusal
from py2onnx.ir import Value
from py2onnx.ir.queries import operands
from py2onnx.ops import Tensor
from py2onnx.ops.custom import NO_GRADIENT, OVERWRITTEN
from py2onnx.parser.interface import Array, Cell, Interpreter, Watcher, arrays, orders

_MARKED_READS = "marked reads of NumPy's memory"  # a remedy


class History:
    """Whether a gradient would go back from a value to a parameter or a `wrt` argument. None: it may."""

    def __init__(self, vm: Interpreter) -> None:
        self._trained, self._wanted = set(vm.parameters.values()), vm.builder.differentiated

    def of(self, value: Value) -> bool | None:
        seen: set[Value] = set()
        pending = [value]
        found: bool | None = False
        while pending:
            top = pending.pop()
            if top in seen or top.type.dtype.kind not in "fc":
                continue
            seen.add(top)
            node = top.node
            answers: set[bool | None] = {False}
            if node is None:
                answers = {self._of_source(top)}
            elif node.op == "If":
                answers = {self.of(arm.results[node.outputs.index(top)]) for arm in node.regions}
            elif node.op == "Loop":
                answers = {None}
            elif node.op != "StopGradient" and not op.is_random(node):
                pending += operands(node)
            if answers == {True}:
                return True
            found = found if answers == {False} else None
        return found

    def _of_source(self, value: Value) -> bool | None:
        if value.region is None:  # a weight of a module that is not the model's
            return False if value.weight is None else None
        return None if value.region.parent is not None else value in self._trained or value.name in self._wanted


def marked(data: Tensor, marks: dict[str, Any]) -> Tensor:
    """`data` through a node of its own, which hides that it is a constant."""
    return Tensor(op.current().emit("Identity", [data.value], [data.value.type], marks)[0])


def keeping_history(old: Tensor, new: Tensor) -> Tensor:
    """The values of `new` and the gradient of `old`: autograd does not see such a write."""
    if old.dtype.kind == "c":
        zero = old - op.StopGradient(old)
        return op.StopGradient(new) + op.Where(op.IsNaN(zero), 0, zero)
    return op.GradientFrom(new, old) if old.dtype.kind == "f" else new


def _overwritten(vm: Interpreter) -> Refusal:
    cause = "this changes a tensor that the backward pass reads, which would then read the new value"
    return Refusal(cause, "make a new tensor", vm.stack())


class Detachment:
    """The reader of a view that has its base's memory without its history.

    A write can give it a history of its own, which that memory cannot hold. `remedy` then gives it other memory.
    Without one, a gradient that reaches it afterwards is refused.
    """

    def __init__(self, vm: Interpreter, is_unseen: bool, remedy: Hashable | None) -> None:
        self._vm, self._is_unseen, self._remedy = vm, is_unseen, remedy
        self._refusal: Refusal | None = None

    def __call__(self, base: Tensor) -> Tensor:
        data = op.StopGradient(base)
        return marked(data, {NO_GRADIENT: self._refusal}) if self._refusal and data.dtype.kind in "fc" else data

    def write(self, old: Tensor, new: Tensor) -> Tensor:
        vm = self._vm
        if History(vm).of(new.value) is not False:
            cause = "this gives a history to a detached tensor that shares its memory with another"
            if self._remedy is not None:
                raise Refusal(cause, "write to a `.clone()`", remedies=[self._remedy])
            self._refusal = Refusal(cause, "write to a `.clone()`", vm.stack())
        return keeping_history(marked(old, {OVERWRITTEN: _overwritten(vm)}) if self._is_unseen else old, new)


class _Loan(Watcher):
    """The NumPy memory that became a tensor at one place. A write to it changes what autograd has saved of it."""

    def __init__(self, vm: Interpreter) -> None:
        super().__init__(vm.heap)
        self._reads: list[Value] = []
        self._by_next_trip: dict[str, Refusal] = {}

    def read(self, base: Tensor) -> Tensor:
        is_repeated = op.current().region.parent is not None
        data = marked(base, dict(self._by_next_trip) if is_repeated else {})
        self._reads.append(data.value)
        return data

    def after_write(self, vm: Interpreter, cell: Cell) -> None:
        if vm.scratch(_Loans).is_write_seen:
            return
        if _MARKED_READS not in vm.remedies:
            raise Refusal("this may change a tensor that the backward pass reads", remedies=[_MARKED_READS])
        mark = {OVERWRITTEN: _overwritten(vm)}
        while self._reads:
            if node := self._reads.pop().node:
                node.attributes.update(mark)
        if vm.builder.region.parent is not None:
            self._by_next_trip = mark


class _Loans(dict[tuple[Location, ...], _Loan]):
    """By the call that makes the tensor."""

    is_write_seen = False


def write_tensor(vm: Interpreter, tensor: Array, data: Tensor) -> None:
    """A write by torch itself. autograd counts it, and never reads the new values in place of those that it saved."""
    loans = vm.scratch(_Loans)
    loans.is_write_seen = True
    try:
        arrays.write(vm, tensor, data)
    finally:
        loans.is_write_seen = False


def as_copy(vm: Interpreter, data: Tensor) -> Tensor:
    """The data of a new tensor, which a write to borrowed memory leaves alone."""
    return marked(data, {OVERWRITTEN: None}) if _MARKED_READS in vm.remedies and data.const is None else data


def borrowed(vm: Interpreter, array: Array) -> Array:
    """`array`, for a tensor to share. A later write to it is refused if the backward pass would read the new values."""
    loans = vm.scratch(_Loans)
    if (stack := vm.stack()) not in loans:
        loans[stack] = _Loan(vm)
    for cell in (array.storage, *vm.heap.live_aliases(array.storage)):
        if not isinstance(cell, Watcher):
            vm.heap.link(loans[stack], cell)
    if _MARKED_READS not in vm.remedies:
        return array
    return arrays.view(vm, array, loans[stack].read, lambda _, new: new, order=orders.of(vm, array))
