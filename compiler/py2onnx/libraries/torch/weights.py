"""The user's own tensors, where the program meets them. `libraries.weights` names the parameters among them."""

from __future__ import annotations

from typing import Any

import torch

from py2onnx.errors import Refusal
from py2onnx.libraries import weights
from py2onnx.libraries.torch import history, memory, sparse
from py2onnx.libraries.torch.library import library
from py2onnx.ops import Tensor
from py2onnx.ops.custom import NO_GRADIENT
from py2onnx.parser.interface import DECLINE, Array, Cell, Conflict, Interpreter, PyValue, arrays, orders


class _Parameters(set[Cell]):
    """The storage of those that the program has met."""


def may_be_parameter(vm: Interpreter, tensor: Array, or_view: bool = False) -> bool:
    """Whether the user's code asks about a tensor that lost its class in a join or a list.

    torch's own code asks on every assignment to a module, and does the same with either answer.
    """
    if tensor.origin is not None or tensor.wrapper is None or vm.is_library(vm.frame.filename):
        return False
    known = vm.scratch(_Parameters)
    is_view = tensor.storage in known and bool(tensor.views) and tensor.twin is None
    return (or_view and is_view) or (tensor.storage not in known and not known.isdisjoint(tensor.storage.aliases))


@library.hook("lift")
def lift(vm: Interpreter, value: Any) -> PyValue:
    if not isinstance(value, torch.Tensor):
        return DECLINE
    if sparse.is_supported(vm, value):
        return sparse.lift(vm, value)
    if _changes_functions(type(value)):
        cause = f"`{type(value).__name__}` changes what torch's functions do, which is not supported"
        return Array(Cell(vm.heap, "array", initial=Conflict(cause), old=True), wrapper=torch.Tensor, origin=value)
    if isinstance(value, torch.nn.Parameter):
        weights.add_lone_parameter(vm, value, "parameter")
    array = weights.bare_array(vm, value)
    if isinstance(value, torch.nn.Parameter):
        vm.scratch(_Parameters).add(array.storage)
    is_frozen = not value.requires_grad and isinstance(value, torch.nn.Parameter) and array.origin is not None
    tensor = memory.detached(vm, array) if is_frozen and vm.gradient else arrays.rewrap(array, torch.Tensor)
    if vm.gradient and value.requires_grad and (refusal := _unseen_history(vm, value)):
        tensor = _refusing_gradients(vm, tensor, refusal)
    tensor.origin = value
    return tensor


def _unseen_history(vm: Interpreter, value: torch.Tensor) -> Refusal | None:
    if value._backward_hooks:
        cause = "the gradient reaches a tensor that has a hook from `register_hook`, which a graph cannot call"
        return Refusal(cause, "remove the hook, or use an `autograd.Function`", vm.stack())
    if value.grad_fn is not None:
        cause = "the gradient reaches a tensor that was computed before the call, and would go on into its history"
        return Refusal(cause, "compute it in the call, or detach it", vm.stack())
    return None


def _refusing_gradients(vm: Interpreter, tensor: Array, refusal: Refusal) -> Array:
    def read(data: Tensor) -> Tensor:
        return history.marked(data, {NO_GRADIENT: refusal})

    return arrays.view(vm, tensor, read, lambda old, new: new, torch.Tensor, order=orders.of(vm, tensor))


def _changes_functions(kind: type) -> bool:
    own = [
        base
        for base in kind.__mro__
        if not base.__module__.startswith("torch.nn.") and base not in torch.Tensor.__mro__
    ]
    return any(name in vars(base) for base in own for name in ("__torch_function__", "__torch_dispatch__"))
