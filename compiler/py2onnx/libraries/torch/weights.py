"""The user's own tensors, where the program meets them. `libraries.weights` names the parameters among them."""

from __future__ import annotations

from typing import Any

import torch

from py2onnx.libraries import weights
from py2onnx.libraries.torch import memory
from py2onnx.libraries.torch.library import library
from py2onnx.parser.interface import DECLINE, Array, Cell, Conflict, Interpreter, PyValue, arrays


@library.hook("lift")
def lift(vm: Interpreter, value: Any) -> PyValue:
    if not isinstance(value, torch.Tensor):
        return DECLINE
    if _changes_functions(type(value)):
        cause = f"`{type(value).__name__}` changes what torch's functions do, which is not supported"
        return Array(Cell(vm.heap, "array", initial=Conflict(cause), old=True), wrapper=torch.Tensor, origin=value)
    if isinstance(value, torch.nn.Parameter):
        weights.add_lone_parameter(vm, value, "parameter")
    array = weights.bare_array(vm, value)
    is_frozen = not value.requires_grad and isinstance(value, torch.nn.Parameter) and array.origin is not None
    tensor = memory.detached(vm, array) if is_frozen else arrays.rewrap(array, torch.Tensor)
    tensor.origin = value
    return tensor


def _changes_functions(kind: type) -> bool:
    own = [
        base
        for base in kind.__mro__
        if not base.__module__.startswith("torch.nn.") and base not in torch.Tensor.__mro__
    ]
    return any(name in vars(base) for base in own for name in ("__torch_function__", "__torch_dispatch__"))
