"""`Variable.unchain` and `unchain_backward`, which matter only in a gradient graph."""

from __future__ import annotations

from chainer import Variable

from py2onnx import ops as op
from py2onnx.errors import Refusal
from py2onnx.ir import Failure, Node, Value
from py2onnx.libraries.chainer.library import library
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Cell, Interpreter, PyValue

_KEEP = Failure(AssertionError, "unchain")
_WITHOUT_HISTORY = frozenset({"StopGradient", "Unchain"})


@library.define(Variable.unchain, plain=True)
def unchain(vm: Interpreter, variable: PyValue) -> None:
    _cut(vm, variable, ancestors=False)


@library.define(Variable.unchain_backward, plain=True)
def unchain_backward(vm: Interpreter, variable: PyValue) -> None:
    _cut(vm, variable, ancestors=True)


def _cut(vm: Interpreter, variable: Array, ancestors: bool) -> None:
    """Stop the gradient of later uses. `autodiff.unchaining` refuses the program if Chainer does more."""
    if not vm.gradient:
        return
    data = vm.data(variable)
    node, region = data.value.node, data.value.region
    is_leaf = node.op == "StopGradient" if node else region is None or region.parent is None
    if data.dtype.kind != "f" or is_leaf:
        return
    if variable.views:
        raise Refusal(
            "this Variable is a view of another, and cannot be unchained on its own",
            "write `h = chainer.Variable(h.array)` to stop the gradient",
        )
    cut = Value(data.value.type)
    # The failure keeps the node, and any branch around it, even if nothing reads the Variable again.
    vm.builder.add(Node("Unchain", [data.value], [cut], {"ancestors": ancestors}, [], vm.location(), _KEEP))
    vm.write(variable.storage, Tensor(cut))
    if ancestors:
        _cut_ancestors(vm, data.value)


def _cut_ancestors(vm: Interpreter, value: Value) -> None:
    """Likewise for the Variables that `value` certainly came from, such as the cell state behind an LSTM's output."""
    holders: dict[Value, list[Cell]] = {}
    pending: list[Value | None] = [value]
    while pending:
        found = pending.pop()
        if found and found not in holders and found.type.dtype.kind == "f" and (node := found.node):
            if not (
                node.regions or node.op in _WITHOUT_HISTORY or node.op.startswith("Sequence") or op.is_random(node)
            ):
                holders[found] = []
                pending += [] if node.op == "CustomGradient" else node.inputs
    holders.pop(value, None)
    for cell in vm.heap.written_cells():
        if cell.holds == "array" and isinstance(data := vm.heap.get(cell), Tensor) and data.value in holders:
            holders[data.value].append(cell)
    for ancestor, cells in holders.items():
        if len(cells) == 1:  # two were computed alike, and only one of them may be the ancestor
            vm.heap.set(cells[0], op.StopGradient(ancestor))
