"""`Variable`: a parser's `Array` with a wrapper. Methods that only call a function are compiled from source."""

from __future__ import annotations

import chainer
import numpy as np
from chainer import Variable

from py2onnx.errors import Raised, Refusal
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.chainer.memory import held_by, replace_array, without_history
from py2onnx.libraries.numpy import memory
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue, State, Text

_NAMED = State("chainer.named", False)  # whether the program has named a Variable


@library.define(Variable, plain=True)
def construct(
    vm: Interpreter, data: PyValue = None, *, name: object = None, grad: object = None, requires_grad: object = True
) -> PyValue:
    """A bare array never has a gradient of its own, so `requires_grad` changes none of the model's."""
    if data is None:
        raise Refusal("a Variable without an array cannot be compiled", "use None until there is a value")
    if (kind := vm.type_of(data)) is not np.ndarray:
        raise Raised(TypeError(f"numpy.ndarray or cuda.ndarray are expected. Actual: {kind}"))
    set_name(vm, data, name)
    return held_by(vm, data, Variable)


@library.define(chainer.as_variable, plain=True)
def as_variable(vm: Interpreter, obj: PyValue) -> PyValue:
    if not isinstance(obj, Array):
        return construct(vm, obj)
    return obj if obj.wrapper and obj.wrapped is None else held_by(vm, obj, Variable)


@library.define(chainer.as_array, plain=True)
def as_array(vm: Interpreter, obj: PyValue) -> PyValue:
    return array_of(vm, obj) if isinstance(obj, Array) and obj.wrapper else obj


@library.define(Variable.array, Variable.data, Variable.raw_array, plain=True)
def array_of(vm: Interpreter, variable: PyValue) -> PyValue:
    if vm.data(variable).ndim > 1 and variable.origin is None:  # reading refuses a parameter that is not initialised
        memory.note_other_order(vm)  # Chainer's results, a convolution's for one, need not be in C order
    return without_history(vm, variable, None)


@library.define(Variable.array.fset, Variable.data.fset, plain=True)
def set_array(vm: Interpreter, variable: PyValue, array: PyValue) -> None:
    if not isinstance(array, Array) or array.wrapper is not None:
        raise Refusal("only a NumPy array can become a Variable's array")
    replace_array(vm, variable, array)


@library.define(Variable.shape, plain=True)
def shape(vm: Interpreter, x: Tensor) -> PyValue:
    return vm.as_shape(x.shape)


@library.define(Variable.ndim, plain=True)
def ndim(x: Tensor) -> PyValue:
    return x.ndim


@library.define(Variable.size, plain=True)
def size(x: Tensor) -> PyValue:
    return x.size


@library.define(Variable.dtype, chainer.Parameter.dtype, plain=True)
def dtype(x: Tensor) -> PyValue:
    return x.dtype


@library.define(Variable.__len__, plain=True)
def length(x: Tensor) -> PyValue:
    if not x.ndim:
        raise Raised(TypeError("len() of unsized object"))
    return x.size_of(0)


@library.define(Variable.layout, plain=True)
def layout(variable: object) -> None: ...


@library.define(chainer.Parameter.is_initialized, plain=True)
def is_initialized(parameter: PyValue) -> bool:
    return bool(parameter.origin.is_initialized)


@library.define(Variable.name, plain=True)
def name(vm: Interpreter, variable: PyValue) -> PyValue:
    if vm.read(vm.state(_NAMED)) is not False:
        raise Refusal("a graph does not keep the names that the program gives to Variables")
    return None if variable.origin is None else variable.origin.name


@library.define(Variable.name.fset, plain=True)
def set_name(vm: Interpreter, variable: object, name: object) -> None:
    if name is not None:
        vm.write(vm.state(_NAMED), True)


@library.define(Variable.retain_data, Variable.cleargrad, chainer.Parameter.cleargrad, plain=True)
def leave_unchanged(variable: object, *args: object) -> None:
    """These concern only the record that Chainer keeps for its own backward pass."""


@library.define(Variable.label, Variable.__repr__, Variable.__str__, Variable.summary, Variable.debug_print, plain=True)
def describe(variable: object) -> PyValue:
    return Text()


@library.define(Variable.__copy__, chainer.Parameter.__copy__, plain=True)
def shallow_copy(vm: Interpreter, variable: PyValue) -> PyValue:
    return without_history(vm, variable, vm.type_of(variable))


@library.define(Variable.requires_grad, plain=True)
def requires_grad(variable: PyValue) -> bool:
    if variable.origin is None:
        raise Refusal("`requires_grad` of a computed Variable is not known in a graph")
    return bool(variable.origin.requires_grad)


library.refuse(
    *(Variable.backward, chainer.grad, chainer.backward, Variable.grad, Variable.grad_var, Variable.addgrad),
    *(Variable.grad.fset, Variable.grad_var.fset, Variable.creator, Variable.creator_node, Variable.node),
    *(Variable.rank, Variable.set_creator, Variable.set_creator_node, Variable.zerograd),
    because="a graph keeps no record of its Variables' history or gradients",
    hint="return the loss, and use `py2onnx.compile_gradient`",
)
