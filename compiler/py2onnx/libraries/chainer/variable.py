"""`Variable`: a parser's `Array` with a wrapper. Methods that only call a function are compiled from source."""

from __future__ import annotations

from typing import Any

import chainer
import numpy as np
from chainer import Variable

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.chainer.memory import held_by, replace_array, without_history
from py2onnx.libraries.convention import implements, refuses
from py2onnx.libraries.numpy import memory
from py2onnx.ops import Tensor
from py2onnx.parser.interpreter import Interpreter
from py2onnx.parser.values import Array, Text


@implements(Variable)
def construct(
    vm: Interpreter, data: Any = None, *, name: object = None, grad: object = None, requires_grad: object = True
) -> Any:
    """A bare array never has a gradient of its own, so `requires_grad` changes none of the model's."""
    if data is None:
        raise Refusal("a Variable without an array cannot be compiled", "use None until there is a value")
    if (kind := vm.type_of(data)) is not np.ndarray:
        raise Raised(TypeError(f"numpy.ndarray or cuda.ndarray are expected. Actual: {kind}"))
    set_name(vm, data, name)
    return held_by(vm, data, Variable)


@implements(chainer.as_variable)
def as_variable(vm: Interpreter, obj: Any) -> Any:
    if not isinstance(obj, Array):
        return construct(vm, obj)
    return obj if obj.wrapper and obj.wrapped is None else held_by(vm, obj, Variable)


@implements(chainer.as_array)
def as_array(vm: Interpreter, obj: Any) -> Any:
    return array_of(vm, obj) if isinstance(obj, Array) and obj.wrapper else obj


@implements(Variable.array, Variable.data, Variable.raw_array)
def array_of(vm: Interpreter, variable: Any) -> Any:
    if vm.data(variable).ndim > 1 and variable.origin is None:  # reading refuses a parameter that is not initialised
        memory.note_other_order(vm)  # Chainer's results, a convolution's for one, need not be in C order
    return without_history(vm, variable, None)


@implements(Variable.array.fset, Variable.data.fset)
def set_array(vm: Interpreter, variable: Any, array: Any) -> None:
    if not isinstance(array, Array) or array.wrapper is not None:
        raise Refusal("only a NumPy array can become a Variable's array")
    replace_array(vm, variable, array)


@implements(Variable.shape)
def shape(vm: Interpreter, x: Tensor) -> Any:
    return vm.as_shape(x.shape)


@implements(Variable.ndim)
def ndim(x: Tensor) -> Any:
    return x.ndim


@implements(Variable.size)
def size(x: Tensor) -> Any:
    return x.size


@implements(Variable.dtype, chainer.Parameter.dtype)
def dtype(x: Tensor) -> Any:
    return x.dtype


@implements(Variable.__len__)
def length(x: Tensor) -> Any:
    if not x.ndim:
        raise Raised(TypeError("len() of unsized object"))
    return x.size_of(0)


@implements(Variable.layout)
def layout(variable: object) -> None: ...


@implements(chainer.Parameter.is_initialized)
def is_initialized(parameter: Any) -> bool:
    return bool(parameter.origin.is_initialized)


@implements(Variable.name)
def name(vm: Interpreter, variable: Any) -> Any:
    if vm.read(vm.state("chainer.named", False)) is not False:
        raise Refusal("a graph does not keep the names that the program gives to Variables")
    return None if variable.origin is None else variable.origin.name


@implements(Variable.name.fset)
def set_name(vm: Interpreter, variable: object, name: object) -> None:
    if name is not None:
        vm.write(vm.state("chainer.named", False), True)


@implements(Variable.retain_data, Variable.cleargrad, chainer.Parameter.cleargrad)
def leave_unchanged(variable: object, *args: object) -> None:
    """These concern only the record that Chainer keeps for its own backward pass."""


@implements(Variable.label, Variable.__repr__, Variable.__str__, Variable.summary, Variable.debug_print)
def describe(variable: object) -> Any:
    return Text()


@implements(Variable.__copy__, chainer.Parameter.__copy__)
def shallow_copy(vm: Interpreter, variable: Any) -> Any:
    return without_history(vm, variable, vm.type_of(variable))


@implements(Variable.requires_grad)
def requires_grad(variable: Any) -> bool:
    if variable.origin is None:
        raise Refusal("`requires_grad` of a computed Variable is not known in a graph")
    return bool(variable.origin.requires_grad)


_HISTORY = refuses(
    *(Variable.backward, chainer.grad, chainer.backward, Variable.grad, Variable.grad_var, Variable.addgrad),
    *(Variable.grad.fset, Variable.grad_var.fset, Variable.creator, Variable.creator_node, Variable.node),
    *(Variable.rank, Variable.set_creator, Variable.set_creator_node, Variable.zerograd),
    because="a graph keeps no record of its Variables' history or gradients",
    hint="return the loss, and use `py2onnx.compile_gradient`",
)
