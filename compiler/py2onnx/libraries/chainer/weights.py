"""The user's own Variables, where the program meets them. `libraries.weights` names the parameters among them."""

from __future__ import annotations

from typing import Any

import chainer
from chainer import Variable

from py2onnx.libraries import weights
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.chainer.memory import existing_variable, without_history
from py2onnx.parser.interface import DECLINE, Array, Conflict, Interpreter, PyValue


@library.hook("lift")
def lift(vm: Interpreter, value: Any) -> PyValue:
    if not isinstance(value, Variable):
        return DECLINE
    if isinstance(value, chainer.Parameter):
        weights.add_lone_parameter(vm, value, value.name or "parameter")
    array = weights.bare_array(vm, value)
    if array.origin is None and isinstance(array.storage.initial, Conflict):
        return Array(array.storage, wrapper=Variable, origin=value)
    if vm.gradient and value.creator_node is not None:
        vm.builder.warn("this Variable was computed before the call, and the gradient stops at it")
    is_constant = vm.gradient and not value.requires_grad
    variable = without_history(vm, array, Variable) if is_constant else existing_variable(vm, array)
    variable.origin = value
    return variable
