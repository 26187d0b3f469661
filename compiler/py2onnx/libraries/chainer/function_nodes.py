"""A user's own `FunctionNode` or `Function`: its NumPy `forward` is compiled, after its type checks."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from chainer import Function, FunctionNode, Variable
from chainer.utils import type_check

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.chainer import custom_backward, expect, variable
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.chainer.memory import held_by
from py2onnx.libraries.chainer.settings import setting
from py2onnx.libraries.convention import Sizes
from py2onnx.parser.interface import Interpreter, PyValue, make_tuple


@library.define(FunctionNode.apply, plain=True)
def apply(vm: Interpreter, node: PyValue, inputs: PyValue) -> PyValue:
    given = [vm.settle(vm.lift(x)) for x in vm.known_items(inputs, "the inputs of a function node")]
    variables = [vm.call(chainer.as_variable, x) for x in given]
    data = tuple(variable.array_of(vm, x) for x in variables)
    if setting(vm, "type_check"):
        vm.call_method(node, "check_type_forward", make_tuple(type_check.LightTypeInfoTuple, data))
    results = vm.settle(vm.call_method(node, "forward", data))
    if not issubclass(vm.type_of(results), tuple):
        raise Raised(TypeError(f"forward output must be a tuple ({type(node).__name__})"))
    outputs = []
    for result in vm.known_items(results, "the outputs of a function node"):
        if (kind := vm.type_of(result)) is not np.ndarray:
            raise Raised(TypeError(f"forward output must be a tuple of ndarrays, but one is a {kind.__name__}"))
        outputs.append(held_by(vm, vm.settle(result), Variable))
    if vm.gradient and setting(vm, "enable_backprop"):
        return custom_backward.attach(vm, node, given, outputs)
    return tuple(outputs)


@library.define(Function.__call__, plain=True)
def call_function(vm: Interpreter, function: PyValue, *inputs: object) -> PyValue:
    outputs = apply(vm, function, inputs)
    return outputs[0] if len(outputs) == 1 else outputs


# An old-style `Function` keeps these on an adapter node, under the same names.


@library.define(Function.retain_inputs, plain=True)
def retain_inputs(vm: Interpreter, function: PyValue, indexes: object) -> None:
    vm.setattr(function, "_input_indexes_to_retain", indexes)


@library.define(Function.retain_outputs, plain=True)
def retain_outputs(vm: Interpreter, function: PyValue, indexes: object, retain_after_backward: object = False) -> None:
    vm.setattr(function, "_output_indexes_to_retain", indexes)


@library.inline(F.forget, plain=True)
def forget(func: Any, *xs: Any) -> Any:
    """It only trades time for memory, which is the runtime's business."""
    outputs = func(*[chainer.as_variable(x) for x in xs])
    return outputs[0] if isinstance(outputs, tuple) and len(outputs) == 1 else outputs


# Type checks run in Chainer's "light" mode, where the types are the arrays themselves.


@library.define(type_check.expect, plain=True)
def expect_all(vm: Interpreter, *conditions: object) -> None:
    for condition in conditions:
        expect.that(vm.truth(condition), "the inputs that `check_type_forward` asks for")


@library.define(type_check.eval, type_check.make_variable, plain=True)
def plain_value(value: object, name: object = None) -> PyValue:
    return value


@library.inline(type_check.prod, plain=True)
def product(sizes: Any) -> Any:
    return chainer.utils.size_of_shape(sizes)


@library.define(type_check._argname, plain=True)
def name_arguments(in_types: PyValue, names: tuple[str, ...]) -> None:
    expect.that(len(in_types) == len(names), f"{len(names)} argument(s)", len(in_types))


@library.define(type_check.same_types, plain=True)
def same_types(*arrays: object) -> bool:
    return True


@library.define(type_check.expect_broadcast_shapes, plain=True)
def expect_broadcast_shapes(*shapes: Sizes) -> None:
    for axis in range(-max(map(len, shapes), default=0), 0):
        common: Any = 1
        for size in (shape[axis] for shape in shapes if len(shape) >= -axis):
            expect.that(op.equal(size, common) | op.equal(size, 1) | op.equal(common, 1), "shapes that broadcast")
            common = op.where(op.equal(size, 1), common, size)
